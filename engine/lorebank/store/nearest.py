"""A bank's nearest vectors: by a scan of its own, or through the index that all banks share."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, FromClause, bindparam, column, func, select, true

from lorebank.store.database import tune
from lorebank.store.sql import Record, Statement
from lorebank.store.tables import vectors
from lorebank.store.vectors import Space

EXACT_ROWS = 5000  # up to here a scan is about as quick as the index, and never misses
STEP_COST = 35  # a scan compares this many vectors while the index yields one

_HNSW = {"hnsw.iterative_scan": "relaxed_order", "hnsw.ef_search": "200"}
_ROW_BYTES = 150  # of a stored vector, beside two for each dimension
_DEPTH: Any = bindparam("depth")

Admit = Callable[[ColumnElement[str]], FromClause]
"""Gives a join that keeps the memory with this id if it is wanted."""


def statement(space: Space, admit: Admit, *, by_index: bool) -> Statement:
    """Walk the bank's vectors from the nearest on, until `depth` of them are admitted."""
    distance = space.distance(vectors, by_index=by_index).label("distance")
    ranked = select(vectors.c.memory_id, distance).where(space.holds(vectors)).order_by(distance)
    near = ranked.offset(0).subquery()
    admitted = near.join(admit(near.c.memory_id), true())
    return select(near).select_from(admitted).order_by(near.c.distance).limit(_DEPTH)


def index_pays(connection: Connection, space: Space, bank_id: str, size: int, depth: int) -> bool:
    """The smaller a bank's share of the index, the more of other banks' vectors lie in the way."""
    if size <= EXACT_ROWS or not space.indexed:
        return False
    stored = connection.scalar(_stored_bytes(space), {"bank": bank_id}) or 0
    steps = depth * stored / (2 * space.dimensions + _ROW_BYTES) / size
    return bool(STEP_COST * steps < size)


def search(
    connection: Connection, run: Callable[[bool], Sequence[Record]], depth: int, *, by_index: bool
) -> Sequence[Record]:
    """`run` executes a `statement`, by the index or not. The index may give up early."""
    if by_index:
        tune(connection, enable_sort="off", **_HNSW)
        found = run(True)
        tune(connection, enable_sort="on")
        if len(found) == depth:
            return found
    return run(False)


@cache
def _stored_bytes(space: Space) -> Statement:
    """Of the table that holds the bank's vectors. On Citus that is its shard."""
    size = func.pg_table_size(column("tableoid"))
    return select(size).select_from(vectors).where(space.holds(vectors)).limit(1)
