"""The shapes that one topic has sent."""

from collections.abc import Callable
from typing import Any

from flows.mapping.shapes import Outline, Shape, shape_of

_MAX_FORMER = 16

DecoderOf = Callable[[Shape], Callable[[bytes], Any]]


class Learner:
    """Learning costs more than mapping a row, so a topic that keeps missing learns rarely."""

    __slots__ = ("_former", "_patience", "_wait", "shape")

    def __init__(self) -> None:
        self.shape: Shape | None = None
        self._former: list[Shape] = []  # One topic often carries several kinds of message.
        self._wait = self._patience = 0

    def is_due(self) -> bool:
        self._wait -= 1
        return self._wait < 0

    def learn(self, outline: Outline | None) -> None:
        self._wait = self._patience = min(2 * self._patience + 1, 63)
        if outline:
            widened = self.shape and shape_of(self.shape.outline.merged(outline))
            if shape := widened or shape_of(outline):
                if self.shape and not self.shape.outline.lanes <= shape.outline.lanes:
                    self._former.insert(0, self.shape)
                self.shape, self._former = shape, [each for each in self._former if each is not shape][:_MAX_FORMER]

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
