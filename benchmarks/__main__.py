import argparse
import platform
import tempfile
from contextlib import closing
from pathlib import Path

import psutil

from benchmarks import footprint, ingest, payloads, queries, wide
from benchmarks.bench import Bench

GROUPS = {
    "posts": ingest.large_posts,
    "postgres": ingest.large_posts_on_postgres,
    "single": ingest.single_row_posts,
    "streams": ingest.streams,
    "queries": queries.one_table,
    "payloads": payloads.large_posts,
    "messages": payloads.small_messages,
    "topics": wide.many_topics,
    "load": wide.under_load,
    "network": wide.three_operators,
    "footprint": footprint.footprint,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Time Headrace against its baselines.")
parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"by default all of: {', '.join(GROUPS)}")
parser.add_argument("--scale", type=float, default=1, help="multiplies every row count")
options = parser.parse_args()
if unknown := set(options.groups) - GROUPS.keys():
    parser.error(f"unknown group: {', '.join(unknown)}")

memory = psutil.virtual_memory().total / 2**30
print(f"{psutil.cpu_count()} cores, {memory:.0f} GiB, {platform.machine()}, Python {platform.python_version()}\n")
print("| Work | Headrace | Baseline | Ratio |\n|---|---|---|---|")
for name in options.groups or GROUPS:
    with (
        tempfile.TemporaryDirectory(prefix="headrace-bench-") as folder,
        closing(Bench(Path(folder), options.scale)) as bench,
    ):
        GROUPS[name](bench)
