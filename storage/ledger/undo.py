"""Changes to dictionaries, lists and objects that can be taken back."""

from operator import delitem, setitem
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Undo:
    """Makes each change at once. Between `begin` and `keep` it also remembers how to reverse it."""

    def __init__(self) -> None:
        self._steps: list[tuple[Any, ...]] | None = None  # Each is a function and its arguments.

    def begin(self) -> None:
        self._steps = []

    def keep(self) -> None:
        self._steps = None

    def take_back(self) -> None:
        for function, *arguments in reversed(self._steps or ()):
            function(*arguments)
        self._steps = None

    def put(self, mapping: dict[K, V], key: K, value: V) -> None:
        if self._steps is not None:
            self._steps.append((setitem, mapping, key, mapping[key]) if key in mapping else (delitem, mapping, key))
        mapping[key] = value

    def remove(self, mapping: dict[K, V], key: K) -> None:
        value = mapping.pop(key)
        if self._steps is not None:
            self._steps.append((setitem, mapping, key, value))

    def append(self, items: list[V], item: V) -> None:
        items.append(item)
        if self._steps is not None:
            self._steps.append((delitem, items, -1))

    def assign(self, target: object, attribute: str, value: Any) -> None:
        if self._steps is not None:
            self._steps.append((setattr, target, attribute, getattr(target, attribute)))
        setattr(target, attribute, value)
