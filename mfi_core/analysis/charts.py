"""The report's charts, as Bokeh's JSON. Items appear only where Bokeh draws plain text."""

from typing import Any

import numpy as np
from bokeh.embed import json_item
from bokeh.models import FixedTicker, HoverTool, LogColorMapper, NumeralTickFormatter
from bokeh.models.annotations.legends import ColorBar, Legend, LegendItem
from bokeh.palettes import Category10, RdBu11, interp_palette
from bokeh.plotting import figure
from bokeh.resources import Resources

from mfi_core.analysis.trends import Pairs, Trend


def library() -> str:
    """The part of BokehJS that these charts need."""
    return Resources("inline", components=["bokeh"]).js_raw[0]


def trend_chart(trend: Trend, labels: list[str]) -> Any:
    steps = [step.partition("..")[0] for step in trend.steps]
    chart = _figure(x_range=steps, height=340 + 22 * len(labels))
    entries, dots = [], []
    for label, support, colour in zip(labels, trend.support.T, Category10[10], strict=False):
        data = {"x": steps, "step": trend.steps, "y": support, "set": [label] * len(steps)}
        line = chart.line("x", "y", source=data, color=colour, line_width=2)
        dots.append(chart.scatter("x", "y", source=data, color=colour, size=5))
        entries.append(LegendItem(label=_cut(label, 75), renderers=[line, dots[-1]]))
    legend = Legend(items=entries, click_policy="hide", location="left", border_line_color=None)
    legend.update(label_text_font_size="11px", spacing=0, padding=0)
    chart.add_layout(legend, "below")
    tips = [("items", "@set"), ("in", "@step"), ("support", "@y{0.00%}")]
    chart.add_tools(HoverTool(renderers=dots, tooltips=tips))
    chart.y_range.start = 0
    chart.yaxis.formatter = NumeralTickFormatter(format="0.[00]%")
    return json_item(chart)


def pairs_chart(pairs: Pairs, labels: list[str]) -> Any:
    # Numbered, since cut labels may be equal, and so that one axis can do without the words.
    numbers = [str(place + 1) for place in range(len(labels))]
    names = [f"{_cut(label, 30)}  {number}" for label, number in zip(labels, numbers, strict=True)]
    row, column = np.nonzero(~np.isnan(pairs.lift))
    lift = pairs.lift[row, column]
    reach = float(np.clip(lift.max(initial=0), 2, 64))
    data = {
        "x": [numbers[place] for place in column],
        "y": [names[place] for place in row],
        "first": [labels[place] for place in row],
        "second": [labels[place] for place in column],
        "count": pairs.together[row, column].astype(float),
        "lift": lift,
        "shade": lift.clip(1 / reach, reach),
    }
    shades = LogColorMapper(palette=interp_palette(RdBu11[1:-1], 65), low=1 / reach, high=reach)
    chart = _figure(x_range=numbers, y_range=names[::-1], height=max(60 + 22 * len(names), 220))
    chart.rect("x", "y", 0.94, 0.94, source=data, color={"field": "shade", "transform": shades})
    ticks = FixedTicker(ticks=[2.0**power for power in range(-6, 7)])
    scale = ColorBar(color_mapper=shades, ticker=ticks, width=10, title="lift")
    scale.formatter = NumeralTickFormatter(format="0.[00]")
    chart.add_layout(scale, "right")
    tips = [
        ("item", "@first"),
        ("with", "@second"),
        ("count", "@count{0,0}"),
        ("lift", "@lift{0.00}"),
    ]
    chart.add_tools(HoverTool(tooltips=tips))
    chart.ygrid.visible = False
    chart.xaxis.major_label_orientation = "vertical"
    return json_item(chart)


def _figure(**options: Any) -> Any:
    chart: Any = figure(sizing_mode="stretch_width", tools="", toolbar_location=None, **options)
    chart.outline_line_color = chart.axis.axis_line_color = chart.axis.minor_tick_line_color = None
    chart.axis.major_tick_line_color = None
    chart.xgrid.visible = False
    chart.xaxis.major_label_orientation = 0.8
    return chart


def _cut(label: str, length: int) -> str:
    label = " ".join(label.split())
    return label if len(label) <= length else label[: length - 1] + "…"
