"""The fast path's idea of a payload: a strict decoder, learned from a row that the general path has mapped.

A shape decides nothing. It only recognises rows that are like its sample, and any doubt sends a row to the general
path. It knows nothing of tables either, so all topics that send the same fields share one.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import tzinfo
from enum import Enum, auto
from functools import lru_cache
from typing import Annotated, Any

import msgspec

from flows.mapping.decode import lone_text
from flows.mapping.values import LARGEST_BIGINT, CellKey
from storage.ledger.tables import Key

# Columns are built together only while there are few, or at least one cell in this many has a value.
ALWAYS_DENSE, SPARSEST = 64, 8
_MAX_LANES = 600
_MAX_FORMER = 4
_BIGINT = Annotated[int, msgspec.Meta(ge=-LARGEST_BIGINT, le=LARGEST_BIGINT)]
_SCALAR = float | int | str | bool | None


class Form(Enum):
    """What a field holds on the wire, and what is made of it."""

    NULL = auto()
    BOOL = auto()
    NUMBER = auto()
    INTEGER = auto()
    BIG = auto()
    NUMERIC_TEXT = auto()
    TEXT = auto()  # That is not a time.
    ANY_TEXT = auto()
    NAME = auto()  # Of a table or database.
    ISO = auto()
    WHOLE_EPOCH = auto()
    EPOCH = auto()
    LIST = auto()
    UNUSED = auto()
    CONSTANT = auto()
    ARRIVAL = auto()


_WIRE_TYPES: dict[Form, Any] = {
    Form.NULL: None,
    Form.BOOL: bool,
    Form.NUMBER: float,
    Form.EPOCH: float,
    Form.LIST: list[_SCALAR],
    Form.UNUSED: _SCALAR | list[_SCALAR],
    **dict.fromkeys((Form.INTEGER, Form.BIG, Form.WHOLE_EPOCH), _BIGINT),
    **dict.fromkeys((Form.NUMERIC_TEXT, Form.TEXT, Form.ANY_TEXT, Form.NAME, Form.ISO), str),
}


class Role(Enum):
    CELL = auto()
    ROW_TIME = auto()
    NOT_A_TIME = auto()  # A field that would be the row's time if it held one.
    TABLE = auto()
    DBMS = auto()
    NONE = auto()


@dataclass(frozen=True, slots=True)
class Lane:
    """One use of one field."""

    role: Role
    path: Key  # Empty for a constant.
    form: Form
    cell: CellKey | None = None
    outer: bool = False  # Outside the list of readings.
    nullable: bool = False
    required: bool = False
    constant: Any = None

    @property
    def place(self) -> tuple[object, ...]:
        return self.role, self.outer, self.path, self.cell


@dataclass(frozen=True, slots=True)
class Outline:
    lanes: frozenset[Lane]
    zone: tzinfo
    bare: bool  # Each row is a lone value.
    readings: Key | None

    def merged(self, newer: "Outline") -> "Outline":
        """Widened to take the newer sample too. Where they disagree, the newer wins."""
        if self.readings or newer.readings or self.bare != newer.bare or self._fixed() != newer._fixed():
            return newer
        lanes = {lane.place: lane for lane in self.lanes}
        for lane in newer.lanes:
            old = lanes.get(lane.place, lane)
            kept = old if lane.form is Form.NULL and not lane.required else lane
            lanes[lane.place] = replace(kept, nullable=old.nullable or lane.nullable)
        is_dense = len(lanes) <= max(ALWAYS_DENSE, SPARSEST * len(newer.lanes))
        return replace(newer, lanes=frozenset(lanes.values())) if is_dense else newer

    def _fixed(self) -> set[Lane]:
        return {lane for lane in self.lanes if lane.role in (Role.ROW_TIME, Role.TABLE, Role.DBMS)}


class Shape:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.lanes = sorted(outline.lanes, key=repr)
        self.cells = [lane for lane in self.lanes if lane.role is Role.CELL]
        self.pluck: dict[tuple[bool, Key], Callable[[list[Any]], list[Any]]] = {}  # By a lane's `outer` and `path`.
        fields = [lane for lane in self.lanes if lane.path]
        if outline.bare:
            if any(lane.form in (Form.LIST, Form.UNUSED) for lane in fields):
                raise ValueError("a list could be one value or many")
            (row,) = {
                _WIRE_TYPES[lane.form] for lane in fields if lane.path == ("value",) and lane.form is not Form.NULL
            }
        else:
            row = self._struct([_Field.of(lane) for lane in fields if not lane.outer], False)
        self.decode_element: Callable[[bytes], Any] | None = None
        if outline.readings:
            readings = _Field(outline.readings, list[row], True)  # type: ignore[valid-type]
            message = self._struct([readings, *(_Field.of(lane) for lane in fields if lane.outer)], True)
        else:
            message = row | list[row]  # type: ignore[valid-type]
            self.decode_element = msgspec.json.Decoder(row).decode
        decode = msgspec.json.Decoder(message).decode
        self.decode: Callable[[bytes], Any] = decode
        if row is str and not outline.readings:
            self.decode = lambda payload: decode(payload) if payload[:1] in b'["' else lone_text(payload)

    def _struct(self, fields: Iterable["_Field"], outer: bool, prefix: Key = (), attribute: str = "") -> Any:
        by_name: dict[str, list[_Field]] = {}
        for field in fields:
            by_name.setdefault(field.path[len(prefix)], []).append(field)
        members: list[Any] = []
        for number, (name, found) in enumerate(by_name.items()):
            path, member = (*prefix, name), f"f{number}"
            required = any(field.required for field in found)
            if all(field.path != path for field in found):
                type = self._struct(found, outer, path, f"{attribute}{member}.")
                default = msgspec.NODEFAULT if required else type()
            elif len({(field.path, field.type) for field in found}) == 1:
                self.pluck[outer, path] = _plucker(attribute + member)
                nullable = all(field.nullable for field in found) and found[0].type is not None
                type = found[0].type | None if nullable else found[0].type
                default = msgspec.NODEFAULT if required else None
            else:
                raise ValueError("one field is read in two ways")
            members.append((member, type, msgspec.field(default=default, name=name)))
        return msgspec.defstruct("Row", members, forbid_unknown_fields=True, kw_only=True, frozen=True, gc=False)


@dataclass(frozen=True, slots=True)
class _Field:
    path: Key
    type: Any
    required: bool
    nullable: bool = False

    @classmethod
    def of(cls, lane: Lane) -> "_Field":
        return cls(lane.path, _WIRE_TYPES[lane.form], lane.required, lane.nullable)


@lru_cache(maxsize=4096)
def _plucker(attribute: str) -> Any:
    """Twice as fast as `attrgetter`. The attribute is one of ours, such as `f0.f2`, and never a payload's key."""
    return eval(f"lambda rows: [row.{attribute} for row in rows]")


@lru_cache(maxsize=4096)
def shape_of(outline: Outline) -> Shape | None:
    try:
        return Shape(outline) if len(outline.lanes) <= _MAX_LANES else None
    except ValueError:  # Also a key that msgspec cannot name, such as one with a quote in it.
        return None


class Learner:
    """A topic's present shape. Learning costs more than mapping a row, so a topic that keeps missing learns rarely."""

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

    def recall(self, payload: bytes) -> tuple[Shape | None, Any]:
        """Go back to a former shape that fits, and give it with what it decoded."""
        for place, shape in enumerate(self._former):
            try:
                document = shape.decode(payload)
            except (ValueError, RecursionError):
                continue
            assert self.shape
            self._former[place], self.shape = self.shape, shape
            return shape, document
        return None, None
