"""Send numbered messages through every source, inject faults, and check that each acknowledged one is stored once."""

import argparse
import shutil
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path
from random import Random

from tests.soak.faults import BY_NAME_ONLY, FAULTS, deal
from tests.soak.reconcile import COUNTS
from tests.soak.run import soak


def parse_options():
    names = [*FAULTS, *BY_NAME_ONLY]
    parser = argparse.ArgumentParser("python -m tests.soak", description=__doc__, epilog=f"Faults: {', '.join(names)}")
    parser.add_argument("--seed", type=int, default=1, help="decides the faults' order and the messages' values")
    parser.add_argument("--faults", type=int, default=200, help="how many to inject (%(default)s)")
    parser.add_argument("--messages", type=int, default=5_000_000, help="send at least this many (%(default)s)")
    parser.add_argument("--rate", type=int, default=7000, help="messages a second during faults (%(default)s)")
    parser.add_argument("--only", nargs="+", choices=names, default=FAULTS, metavar="FAULT", help="inject only these")
    parser.add_argument("--no-mount", action="store_true", help="keep the operator on the real disk, not on a tmpfs")
    return parser.parse_args()


def report(outcome):
    counts = {source: account.counts for source, account in outcome.accounts.items()}
    counts["all"] = sum(counts.values(), Counter())
    print(f"\n{'':10}" + "".join(f"{name:>15}" for name in COUNTS))
    for source, count in counts.items():
        print(f"{source:10}" + "".join(f"{count[name]:15,}" for name in COUNTS))
    print(f"\nResident MB, by quarter. The calm phase had {outcome.calm_messages:,} messages.")
    for phase, processes in outcome.memory.items():
        for kind, (medians, peak) in processes.items():
            print(f"{phase:7}{kind:7}{''.join(f'{median:6}' for median in medians)}   peak {peak}")
    print("", *outcome.problems, sep="\n")


def main():
    options = parse_options()
    started, folder = time.monotonic(), Path(tempfile.mkdtemp(prefix="headrace-soak-"))
    print(f"Logs are in {folder}, which stays if the soak fails.")
    faults = deal(Random(options.seed), options.faults, options.only)
    say = partial(print, flush=True)
    outcome = soak(folder, options.seed, faults, options.messages, options.rate, not options.no_mount, say)
    report(outcome)
    verdict = "FAILED" if outcome.problems else "Passed"
    print(f"{verdict}: seed {options.seed}, {len(faults)} faults, {time.monotonic() - started:.0f} s")
    if outcome.problems:
        sys.exit(1)
    shutil.rmtree(folder)


main()
