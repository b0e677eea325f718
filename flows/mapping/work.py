"""The item that goes through the dataflow: a run of journal batches, and what the steps have made of it so far."""

import time
from dataclasses import dataclass, field

import polars as pl

from connectors.journal import Batch
from flows.mapping.messages import Messages, Record
from flows.mapping.origins import Origin
from flows.mapping.routes import Route
from flows.mapping.shapes import Shape
from storage.ledger.naming import Target
from storage.rejects import Reject
from storage.rows import ORDER, TableLayout

PIECE = "__piece"  # The number of a row's piece.
ROUTE = "__route"  # A place in `Block.routes`.
SHAPE = "__shape"  # A place in `Block.shapes`, if there are several.


@dataclass(slots=True)
class Piece:
    """The rows of a block that have one shape, and go to one table from one topic."""

    number: int
    shape: Shape
    route: Route
    target: Target
    first_order: int


@dataclass(slots=True)
class Block:
    """Rows of one family of shapes, as columns."""

    shapes: list[Shape]
    frame: pl.DataFrame
    routes: list[Route]
    pieces: list[Piece] = field(default_factory=list)
    piece_count: int = 0  # Piece numbers are below this.
    _orders: dict[int, pl.Series] | None = None
    _firsts: dict[str, dict[int, int]] = field(default_factory=dict)

    def orders(self, piece: int) -> list[int]:
        if self._orders is None:
            groups = self.frame.group_by(PIECE).agg(ORDER)
            self._orders = dict(zip(groups[PIECE], groups[ORDER], strict=True))
        return self._orders[piece].to_list()

    def first_value(self, piece: int, column: str | None) -> int | None:
        """The order of the piece's first row that has a value in the column, if there is one."""
        if column is None:
            return None
        if column not in self._firsts:
            rows = self.frame[[PIECE, ORDER]].filter(self.frame[column].is_not_null())
            self._firsts[column] = dict(rows.group_by(PIECE).min().iter_rows())
        return self._firsts[column].get(piece)


@dataclass(slots=True)
class Output:
    """What one database gets."""

    frames: list[pl.DataFrame] = field(default_factory=list)
    tables: dict[int, TableLayout] = field(default_factory=dict)
    rejects: list[Reject] = field(default_factory=list)
    replayed: list[int] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(frame.height for frame in self.frames) + len(self.rejects) + len(self.replayed)


@dataclass(slots=True)
class Work:
    batches: list[tuple[int, Batch]]
    # The databases that it is for, each with the number of its present connection. The others' rows are passed over:
    # they have them already, or will read the journal again.
    stores: dict[str, int]
    upto: int = 0  # The last batch number that it accounts for.
    first_pass: bool = True  # So its messages are counted.
    flush: bool = False
    size: int = 0  # Bytes of payload.
    read_at: float = field(default_factory=time.monotonic)
    messages: Messages = field(default_factory=Messages)
    origin: Origin | None = None  # Takes the place of the messages once they are mapped.
    records: list[Record] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    outputs: dict[str, Output] = field(init=False)

    def __post_init__(self) -> None:
        self.outputs = {store: Output() for store in self.stores}

    @property
    def volume(self) -> int:
        """Its size, or that of its frames if their nulls make that larger."""
        frames = (frame for output in self.outputs.values() for frame in output.frames)
        return max(self.size, sum(8 * frame.height * frame.width for frame in frames))

    def keep(self, record: Record) -> None:
        """As a row to be, or as a reject."""
        if record.fields:
            self.records.append(record)
        elif record.error:
            self.reject(record.route, record.route.store, self.messages.reject(record, record.error))

    def reject(self, route: Route, store: str, reject: Reject) -> None:
        if self.first_pass and reject.parked_under is None:
            route.counts.rejects += 1
            route.counts.last_error, route.counts.last_error_time = reject.reason, reject.time
        if store in self.outputs:
            self.outputs[store].rejects.append(reject)
