"""Kafka's records as tables."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfi_core.flow.runner import Chunk
from mfi_core.inputs import json_tables, text_tables
from mfi_core.inputs.advice import matching
from mfi_core.inputs.basket_layouts import check_white_space
from mfi_core.inputs.layouts import Layout
from mfi_core.inputs.lines import garbled
from mfi_core.inputs.tables import Table
from mfi_core.settings import InputSettings

ENVELOPE = ("key", "timestamp", "topic", "partition", "offset")


class MessageReader(NamedTuple):
    """`kind` says what the values are: `json`, `baskets`, `cells` or `text`."""

    kind: str
    layout: Layout
    settings: InputSettings

    @classmethod
    def of(cls, values: Sequence[bytes], subject: str, settings: InputSettings) -> MessageReader:
        """Told by the settings where they can tell, else by the first few values."""
        texts = [value.decode(settings.encoding, "replace") for value in values]
        separator = settings.separator or {"csv": ",", "tsv": "\t"}.get(str(settings.format))
        is_json = any(text.lstrip().startswith("[" if settings.baskets else "{") for text in texts)
        wants_text = settings.mentions("line") or settings.mentions("value")
        if settings.log_format and settings.format != "json":
            kind = "text"
        elif separator:
            kind = "baskets" if settings.takes_every_cell else "cells"
        elif settings.format == "json" or (is_json and not settings.mentions("line")):
            kind = "json"
        elif settings.baskets:
            check_white_space(texts, subject)
            kind = "baskets"
        else:
            kind = "text" if wants_text or settings.takes_every_cell else "json"
        names: tuple[str, ...] = ()
        if settings.record_schema:
            from mfi_core.inputs.sql import declared_schema  # slow to import

            names = tuple(declared_schema(settings.record_schema).names)
        return cls(kind, Layout(None if separator == " " else separator, names), settings)

    def tables(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """A task's records are of few partitions, each in the order of its offsets."""
        for _, batch, _ in chunks:
            labels = batch["topic"], batch["partition"].cast(pa.string())
            places = pc.binary_join_element_wise(*labels, ", partition ")
            for place in places.unique().to_pylist():
                yield Chunk(0, self._table(batch.filter(pc.equal(places, place)), f"topic {place}"))

    def _table(self, records: pa.RecordBatch, subject: str) -> Table:
        settings, offsets = self.settings, records["offset"].to_numpy()
        texts = pc.binary_join_element_wise(self._decoded(records["value"]), "\n", "")
        table = text_tables.text_table(texts, offsets, subject, settings.encoding)
        table.lane = zlib.crc32(subject.encode())
        if self.kind == "json":
            json_tables.as_records(table, settings)
        elif self.kind == "baskets":
            text_tables.as_baskets(table, self.layout, settings)
        elif self.kind == "cells":
            text_tables.as_cells(table, self.layout, settings)
        else:
            text_tables.as_lines(table)
            table.add("value", table.cell("line").values, extra=True)
        for name in ENVELOPE:
            if settings.mentions(f"kafka_{name}") and not matching(f"kafka_{name}", table.names):
                column = records[name].take(np.searchsorted(offsets, table.rows))
                if name == "key":
                    table.flag(garbled(column := self._decoded(column), settings.encoding))
                table.add(f"kafka_{name}", column, extra=True)
        return table

    def _decoded(self, values: pa.Array) -> pa.Array:
        if self.settings.encoding == "utf-8":
            with suppress(pa.ArrowInvalid):
                return values.cast(pa.string())
        texts = (v and v.decode(self.settings.encoding, "replace") for v in values.to_pylist())
        return pa.array(texts, pa.string())
