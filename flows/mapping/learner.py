"""The shapes that one topic has sent."""

from collections.abc import Callable
from functools import reduce
from itertools import accumulate
from typing import Any

from flows.mapping.shapes import Outline, Shape, shape_of

_MAX_FORMER, _FORMER_LANES = 16, 1000
_LONGEST_WAIT = 63
_SAMPLES_A_SHAPE = 8

DecoderOf = Callable[[Shape], Callable[[bytes], Any]]


class Learner:
    """Learning costs more than mapping a row, so a topic that keeps missing learns rarely."""

    __slots__ = ("_former", "_patience", "_samples", "_wait", "_widenings", "offered", "shape")

    def __init__(self) -> None:
        self.shape: Shape | None = None
        self.offered: Shape | None = None  # The last of another topic's that it has considered.
        self._former: list[Shape] = []  # One topic often carries several kinds of message.
        self._samples: list[Outline] = []
        self._wait = self._patience = self._widenings = 0

    @property
    def has_varying_keys(self) -> bool:
        return self._widenings >= 2

    def is_due(self) -> bool:
        self._wait -= 1
        return self._wait < 0

    def learn(self, outline: Outline | None) -> bool:
        """True if that gave it a shape."""
        self._wait = self._patience = min(2 * self._patience + 1, _LONGEST_WAIT)
        if outline and self.shape and len(self.shape.lanes) > _SAMPLES_A_SHAPE * 4 and self.has_varying_keys:
            # A wide shape is dear to make, and one sample adds little to it.
            self._wait //= _SAMPLES_A_SHAPE
            self._samples.append(outline)
            if len(self._samples) < _SAMPLES_A_SHAPE:
                return False
            outline, self._samples = reduce(Outline.merged, self._samples), []
        widened = outline and self.shape and shape_of(self.shape.outline.merged(outline))
        if not (shape := widened or (outline and shape_of(outline))):
            return False
        if self.shape and not self.shape.outline.lanes <= shape.outline.lanes:
            self._former.insert(0, self.shape)
        elif self.shape and len(shape.lanes) > len(self.shape.lanes):
            self._widenings += 1
        former = [each for each in self._former if each is not shape][:_MAX_FORMER]
        kept = sum(total <= _FORMER_LANES for total in accumulate(len(each.lanes) for each in former))
        self.shape, self._former = shape, former[:kept]
        return True

    def shapes(self) -> list[Shape]:
        return [self.shape, *self._former] if self.shape else []

    def find(self, decoder_of: DecoderOf, source: bytes) -> tuple[Shape | None, Any]:
        """The present shape if it fits, and otherwise as `recall`."""
        try:
            return self.shape, self.shape and decoder_of(self.shape)(source)
        except (ValueError, RecursionError):
            return self.recall(decoder_of, source)

    def recall(self, decoder_of: DecoderOf, source: bytes) -> tuple[Shape | None, Any]:
        """Go back to a former shape that fits, and give it with what it decoded."""
        for place, shape in enumerate(self._former):
            try:
                document = decoder_of(shape)(source)
            except (ValueError, RecursionError):
                continue
            assert self.shape
            self._former[place], self.shape = self.shape, shape
            return shape, document
        return None, None
