"""A stream with known findings for the report's tests, and its true counts."""

import json
import random

from tests.jobs import mfi

ODD = ['</script><script>document.title="x"</script><!--', '<img src=x onerror="alert(1)">']
LONG = "{{ 7 * 7 }} & " + "w" * 400
DAYS = range(1, 13)


def _day(day):
    """Tea brings a cup, and with it often a saucer. Errors start in one region on the last day."""
    rng = random.Random(day)
    for _ in range(500):
        region, tea = rng.choice(["eu", "us", "ap"]), rng.random() < 0.4
        basket = {f"region={region}", rng.choices(["status=40", "status=404"], [1, 3])[0]}
        chances = [
            (["tea"], tea),
            (["tea cup"], 0.9 if tea else 0.02),
            (ODD, 0.08),
            ([LONG], 0.05),
            (["error"], 0.9 if (day, region) == (12, "ap") else 0.002),
            (["locusts"], 0.004),
        ]
        for items, chance in chances:
            basket.update(items if rng.random() < chance else [])
        if "tea cup" in basket and rng.random() < 0.8:
            basket.add("saucer")
        if rng.random() < (0.002 if day < 11 else 0.2):  # one pass forgets their rare start
            basket.update(["jam", "scone"])
        yield basket


BASKETS = {day: list(_day(day)) for day in DAYS}


def holding(*items, days=DAYS):
    return sum(basket >= set(items) for day in days for basket in BASKETS[day])


def run(folder, *options, runs=(range(1, 12), [12])):
    """Mine the stream into folder/out, with a run and a snapshot for each range of days."""
    (folder / "in").mkdir()
    for days in runs:
        rows = ({"day": f"2025-01-{d:02}", "items": sorted(b)} for d in days for b in BASKETS[d])
        (folder / f"in/{days[0]:02}.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in rows))
        done = mfi(
            "run", folder / "in", folder / "out", "--items=items", "--min-support=2%", *options
        )
        assert done.status == 0, done.err
    return folder / "out"
