"""Changes to dictionaries, lists and objects that can be taken back."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Undo:
    """Makes each change at once. Between `begin` and `keep` it also remembers how to reverse it."""

    def __init__(self) -> None:
        self._steps: list[Callable[[], object]] | None = None

    def begin(self) -> None:
        self._steps = []

    def keep(self) -> None:
        self._steps = None

    def take_back(self) -> None:
        for step in reversed(self._steps or ()):
            step()
        self._steps = None

    def put(self, mapping: dict[K, V], key: K, value: V) -> None:
        if self._steps is not None:
            known = key in mapping
            self._steps.append(partial(mapping.__setitem__, key, mapping[key]) if known else partial(mapping.pop, key))
        mapping[key] = value

    def remove(self, mapping: dict[K, V], key: K) -> None:
        value = mapping.pop(key)
        if self._steps is not None:
            self._steps.append(partial(mapping.__setitem__, key, value))

    def append(self, items: list[V], item: V) -> None:
        items.append(item)
        if self._steps is not None:
            self._steps.append(items.pop)

    def assign(self, target: object, attribute: str, value: Any) -> None:
        if self._steps is not None:
            self._steps.append(partial(setattr, target, attribute, getattr(target, attribute)))
        setattr(target, attribute, value)
