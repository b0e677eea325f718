"""Step 2: each row gets its database and table, which can differ from row to row of one message."""

from itertools import repeat
from typing import Any

import polars as pl

from flows.mapping.messages import Record
from flows.mapping.shapes import DBMS_VALUE, TABLE_VALUE
from flows.mapping.work import PIECE, ROUTE, SHAPE, Block, Piece, Work
from storage.errors import HeadraceError
from storage.rows import ORDER


def split_rows(work: Work) -> Work:
    for block in work.blocks:
        _split_block(work, block)
    work.records = [record for record in work.records if _aim(work, record)]
    return work


def _aim(work: Work, record: Record) -> bool:
    """Set the record's target. True if this item is to store it."""
    assert record.plan and record.fields
    route = record.route
    try:
        record.target = route.target(record.plan, record.fields.dbms, record.fields.table)
    except HeadraceError as error:
        work.reject(route, route.store, work.messages.reject(record, str(error)))
        return False
    route.counts.rows += work.first_pass
    return record.target.dbms in work.stores


def _split_block(work: Work, block: Block) -> None:
    keys = [key for key in (ROUTE, SHAPE, DBMS_VALUE, TABLE_VALUE) if key in block.frame.columns]
    groups = block.frame[[*keys, ORDER]].group_by(keys).agg(pl.col(ORDER).min(), pl.len())
    if keys == [ROUTE]:
        block.piece_count = len(block.routes)
        groups, pieces = groups.hstack([groups[ROUTE].alias(PIECE)]), block.frame[ROUTE]
    else:
        block.piece_count, groups = groups.height, groups.with_row_index(PIECE)
        pieces = block.frame[keys].join(groups[[*keys, PIECE]], on=keys, maintain_order="left")[PIECE]
    block.frame = block.frame.hstack([pieces.alias(PIECE)])
    names = (PIECE, ROUTE, SHAPE, DBMS_VALUE, TABLE_VALUE, ORDER, "len")
    columns: list[Any] = [groups[name].to_list() if name in groups.columns else repeat(None) for name in names]
    for number, place, shape, dbms, table, first_order, count in zip(*columns, strict=False):
        route = block.routes[place]
        (plan,) = route.plans
        dbms = plan.dbms if isinstance(plan.dbms, str) else dbms
        table = plan.table if isinstance(plan.table, str) else table
        try:
            target = route.target(plan, dbms, table)
        except HeadraceError:
            work.records += map(work.messages.record, block.orders(number))
            continue
        route.counts.rows += count * work.first_pass
        if target.dbms in work.stores:
            block.pieces.append(Piece(number, block.shapes[shape or 0], route, target, first_order))
