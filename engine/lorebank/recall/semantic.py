"""The semantic strategy: the nearest vectors in scope."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import bindparam, func, select, true

from lorebank.recall.probe import Probe
from lorebank.store import nearest
from lorebank.store.scope import Conditions
from lorebank.store.sql import Record, Statement
from lorebank.store.tables import memories, vectors
from lorebank.store.vectors import Space

_DEPTH: Any = bindparam("depth")


def search(probe: Probe) -> dict[str, float]:
    """Ids with their cosines, best first."""
    rows = _rows(probe, probe.space) if probe.space else ()
    return {key: -distance for key, distance in sorted(rows, key=lambda row: (row[1], row[0]))}


def _rows(probe: Probe, space: Space) -> Sequence[Record]:
    def run(by_index: bool) -> Sequence[Record]:
        return probe.run(_nearest, space, by_index, depth=depth).all()

    size, depth = probe.bank.size, probe.effort.depth
    if size > nearest.EXACT_ROWS and probe.scope.conditions.narrow and _scope_is_small(probe):
        return probe.run(_within_scope, space, depth=depth).all()
    pays = nearest.index_pays(probe.connection, space, probe.scope.bank_id, size, depth)
    return nearest.search(probe.connection, run, depth, by_index=pays)


def _scope_is_small(probe: Probe) -> bool:
    most = nearest.EXACT_ROWS
    return bool(probe.run(_count, most=most + 1).scalar_one() <= most)


def _count(conditions: Conditions) -> Statement:
    some = select(memories.c.id).where(conditions.on(memories)).limit(bindparam("most"))
    return select(func.count()).select_from(some.subquery())


def _nearest(conditions: Conditions, space: Space, by_index: bool) -> Statement:
    return nearest.statement(space, conditions.admit, by_index=by_index)


def _within_scope(conditions: Conditions, space: Space) -> Statement:
    """Walk the scope's few memories, and sort their vectors."""
    own = select(space.distance(vectors).label("distance")).where(
        space.holds(vectors), vectors.c.memory_id == memories.c.id
    )
    vector = own.limit(1).lateral()
    scored = select(memories.c.id, vector.c.distance).select_from(memories.join(vector, true()))
    return scored.where(conditions.on(memories)).order_by(vector.c.distance).limit(_DEPTH)
