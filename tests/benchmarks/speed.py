"""The tables of docs/performance.md: `python -m tests.benchmarks.speed [PART ...]`.

Run nothing beside it. Every answer is checked against the rival's.
"""

import argparse

from tests.benchmarks import (
    commands,
    flat_cost,
    frames,
    groups,
    huge_answer,
    modes,
    offers,
    on_spark,
    partitions,
    per_core,
    raw_logs,
    whole_job,
)

# Those that need a session of their own come last: a busy JVM would slow the others.
PARTS = {
    "maximal": per_core.maximal,
    "kinds": per_core.kinds,
    "hard-closed": per_core.hard_closed,
    "rusket": per_core.against_rusket,
    "other-inputs": per_core.other_inputs,
    "huge-answer": huge_answer.into_parquet,
    "partitions": partitions.balance,
    "logs": flat_cost.in_process,
    "sliding": flat_cost.sliding,
    "returning": flat_cost.returning,
    "choice": flat_cost.choice,
    "frames": frames.against_libraries,
    "groups": groups.against_one,
    "raw-logs": raw_logs.against_json,
    "start-up": commands.start_up,
    "dense": commands.dense,
    "whole-job": whole_job.against_scripts,
    "whole-job-spark": whole_job.cpu_on_spark,
    "log-commands": flat_cost.commands,
    "modes": modes.each_interface,
    "state": on_spark.state_size,
    "stream": on_spark.stream,
    "rebuilding": on_spark.rebuilding,
    "batch": on_spark.batch,
    "model": offers.model,
    "carts": offers.carts,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--patience", type=float, default=600, help="seconds that a rival gets")
    chosen = parser.parse_args()
    for part in chosen.parts or PARTS:
        PARTS[part](chosen.patience)
