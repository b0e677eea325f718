"""The fast path's idea of a payload: a strict decoder, learned from a row that the general path has mapped.

A shape decides nothing. It only recognises rows that are like its sample, and any doubt sends a row to the general
path. It knows nothing of tables either, so all topics that send the same fields share one.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import tzinfo
from enum import Enum, auto
from functools import lru_cache, partial
from typing import Annotated, Any, Literal
from weakref import WeakValueDictionary

import msgspec

from flows.mapping.decode import lone_text
from flows.mapping.values import LARGEST_BIGINT, CellKey
from storage.ledger.tables import Key
from storage.types import ROW_TIME

TABLE_VALUE, DBMS_VALUE = "__table_value", "__dbms_value"

# A column costs as much for a null as for a value. So a shape is widened only while it has few lanes, or a row has one
# in this many, and an item may hold only so many cells more than it has bytes.
ALWAYS_DENSE, _SPARSEST, SPARE_CELLS = 64, 64, 8_000_000
_MAX_LANES = 600
_FEW_TRACKS = 15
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
    INTEGER_TEXT = auto()
    BOOL_TEXT = auto()
    TEXT = auto()  # That is not a time.
    ANY_TEXT = auto()
    NAME = auto()  # Of a table or database.
    ISO = auto()
    WHOLE_EPOCH = auto()
    EPOCH = auto()
    LIST = auto()
    UNUSED = auto()
    SAME = auto()  # Text that equals the lane's constant.
    CONSTANT = auto()
    ARRIVAL = auto()


_WIRE_TYPES: dict[Form, Any] = {
    Form.NULL: None,
    Form.BOOL: bool,
    Form.NUMBER: float,
    Form.EPOCH: float,
    **dict.fromkeys((Form.INTEGER, Form.BIG, Form.WHOLE_EPOCH), _BIGINT),
    **dict.fromkeys((Form.NUMERIC_TEXT, Form.INTEGER_TEXT, Form.BOOL_TEXT), str),
    **dict.fromkeys((Form.TEXT, Form.ANY_TEXT, Form.NAME, Form.ISO), str),
}


class Role(Enum):
    CELL = auto()
    ROW_TIME = auto()
    NOT_A_TIME = auto()  # A field that would be the row's time if it held one.
    TABLE = auto()
    DBMS = auto()
    PINNED = auto()  # A field that a condition reads, or that names a type.
    NONE = auto()


_OWN_TRACKS = {Role.ROW_TIME: ROW_TIME, Role.TABLE: TABLE_VALUE, Role.DBMS: DBMS_VALUE}
_UNREAD = (Form.NULL, Form.UNUSED, Form.SAME)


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
    depth: int = 1  # Of lists and objects, in a list or an unused field. A sample had it, so it is within the limit.

    @property
    def place(self) -> tuple[object, ...]:
        return self.role, self.outer, self.path, self.cell


@dataclass(frozen=True, slots=True)
class Outline:
    lanes: frozenset[Lane]
    zone: tzinfo
    bare: bool  # Each row is a lone value.
    readings: Key | None
    separable: bool  # Each reading gives the same row whatever the others are.

    def merged(self, newer: "Outline") -> "Outline":
        """Widened to take the newer sample too. Where they disagree, the newer wins."""
        if self.readings or newer.readings or self.bare != newer.bare or self._fixed() != newer._fixed():
            return newer
        lanes = {lane.place: lane for lane in self.lanes}
        for lane in newer.lanes:
            old = lanes.get(lane.place, lane)
            kept = old if lane.form is Form.NULL and not lane.required else lane
            lanes[lane.place] = replace(kept, nullable=old.nullable or lane.nullable, depth=max(old.depth, lane.depth))
        is_dense = len(lanes) <= max(ALWAYS_DENSE, _SPARSEST * len(newer.lanes))
        return replace(newer, lanes=frozenset(lanes.values())) if is_dense else newer

    def _fixed(self) -> set[Lane]:
        return {lane for lane in self.lanes if lane.role in (Role.ROW_TIME, Role.TABLE, Role.DBMS, Role.PINNED)}


def _unless_too_sparse(decode: Callable[[bytes], Any], width: int, payload: bytes) -> Any:
    """Each row is decoded into an object with room for every field."""
    if len(payload) * width > SPARE_CELLS and payload.count(b"{") * width > len(payload) + SPARE_CELLS:
        raise ValueError("the rows would be mostly nulls")
    return decode(payload)


def _tracks(lanes: list[Lane]) -> dict[str, Lane]:
    """The lanes that make a column of a block, by its name. That says how it is read, and nothing of the key."""
    tracks: dict[str, Lane] = {}
    counts: Counter[str] = Counter()
    for lane in lanes:
        if lane.form not in _UNREAD:
            kind = f"{lane.role.name} {lane.form.name}" if lane.path else f"{lane.cell} {lane.form} {lane.constant!r}"
            counts[kind] += 1
            tracks[_OWN_TRACKS.get(lane.role) or f"{kind} {counts[kind]}"] = lane
    return tracks


def refuse(source: bytes, /) -> Any:
    raise ValueError("this shape has no such part")


class Shape:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.lanes = sorted(outline.lanes, key=lambda lane: (lane.path, lane.outer, lane.role.value, str(lane.cell)))
        self.tracks = _tracks(self.lanes)
        track_of = {lane: track for track, lane in self.tracks.items()}
        self.cells = [(lane, track_of.get(lane)) for lane in self.lanes if lane.role is Role.CELL]
        # Shapes of one family can share a block. A track that one of them lacks is null in its rows.
        steering = frozenset((each.role, each.form, each.cell) for each in track_of if each.role in _OWN_TRACKS)
        self.family = outline.zone, steering, max(len(self.tracks), _FEW_TRACKS).bit_length()
        self.pluck: dict[tuple[bool, Key], Callable[[list[Any]], list[Any]]] = {}  # By a lane's `outer` and `path`.
        fields = [lane for lane in self.lanes if lane.path]
        if outline.bare:
            if any(lane.form in (Form.LIST, Form.UNUSED) for lane in fields):
                raise ValueError("a list could be one value or many")
            (row,) = {_Field.of(lane).type for lane in fields if lane.path == ("value",) and lane.form is not Form.NULL}
        else:
            row = self._struct([_Field.of(lane) for lane in fields if not lane.outer], False)
        self.decode_element = self.decode_reading = self.decode_outer = refuse
        self.outer_lanes = frozenset(lane for lane in fields if lane.outer) if outline.separable else None
        if outline.readings:
            outer = [_Field.of(lane) for lane in fields if lane.outer]
            message = self._struct([_Field(outline.readings, list[row], True), *outer], True)  # type: ignore[valid-type]
            if outline.separable:
                around = self._struct([_Field(outline.readings, list[msgspec.Raw], True), *outer], True)
                self.decode_reading, self.decode_outer = (msgspec.json.Decoder(each).decode for each in (row, around))
        else:
            message = row | list[row]  # type: ignore[valid-type]
            self.decode_element = msgspec.json.Decoder(row).decode
        decode = msgspec.json.Decoder(message).decode
        self.decode: Callable[[bytes], Any] = decode
        if row is str and not outline.readings:
            self.decode = lambda payload: decode(payload) if payload[:1] in b'["' else lone_text(payload)
        elif len(fields) > ALWAYS_DENSE:
            self.decode = partial(_unless_too_sparse, decode, len(fields))

    def readings_of(self, documents: list[Any]) -> list[list[Any]]:
        return self.pluck[True, self.outline.readings or ()](documents)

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
        type: Any
        if lane.form in (Form.LIST, Form.UNUSED):
            type = _SCALAR
            for _ in range(lane.depth - 1):
                type = _SCALAR | list[type] | dict[str, type]
            type = list[type] if lane.form is Form.LIST else _SCALAR | list[type]
        else:
            type = Literal[lane.constant] if lane.form is Form.SAME else _WIRE_TYPES[lane.form]
        return cls(lane.path, type, lane.required, lane.nullable)


@lru_cache(maxsize=4096)
def _plucker(attribute: str) -> Any:
    """Twice as fast as `attrgetter`. The attribute is one of ours, such as `f0.f2`, and never a payload's key."""
    return eval(f"lambda rows: [row.{attribute} for row in rows]")


_IN_USE: "WeakValueDictionary[Outline, Shape]" = WeakValueDictionary()


def shape_of(outline: Outline) -> Shape | None:
    if len(outline.lanes) > _MAX_LANES:
        return None
    try:
        return _IN_USE.get(outline) or _IN_USE.setdefault(outline, Shape(outline))
    except ValueError:  # Also a key that msgspec cannot name, such as one with a quote in it.
        return None
