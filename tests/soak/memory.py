"""The resident memory of a node's processes over time."""

import statistics
import threading
from contextlib import suppress

import psutil

_SAMPLE_SECONDS = 0.25
_PARTS = 4
# Windows and segments come and go, so the last part may be this much above the second. The first is the warm-up.
_SLACK_FACTOR, _SLACK_MB = 1.1, 16


class Memory:
    """Samples while it is entered."""

    def __init__(self, node):
        self._node = node
        self._samples = {"ingest": [], "http": []}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()

    def quarters(self):
        """For each process that lived long enough, its median in each quarter of the time and its peak, in MB."""
        return {
            kind: ([_median(samples, part) for part in range(_PARTS)], max(samples))
            for kind, samples in self._samples.items()
            if len(samples) >= _PARTS
        }

    def growth(self):
        return [
            f"the {kind} process grew from {medians[1]} MB to {medians[-1]} MB"
            for kind, (medians, _) in self.quarters().items()
            if medians[-1] > medians[1] * _SLACK_FACTOR + _SLACK_MB
        ]

    def _watch(self):
        while not self._stopping.wait(_SAMPLE_SECONDS):
            for kind, samples in self._samples.items():
                with suppress(psutil.Error):
                    if process := self._node.child(kind):
                        samples.append(process.memory_info().rss >> 20)


def _median(samples, part):
    return statistics.median_low(samples[len(samples) * part // _PARTS : len(samples) * (part + 1) // _PARTS])
