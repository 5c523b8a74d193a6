"""The semantic strategy: the nearest vectors in scope."""

from typing import Any

from sqlalchemy import bindparam, func, select, true

from lorebank.recall.probe import Probe
from lorebank.store.database import tune
from lorebank.store.scope import Conditions
from lorebank.store.sql import Statement
from lorebank.store.tables import memories, vectors
from lorebank.store.vectors import Space

EXACT_ROWS = 5000  # up to here a scan is about as quick as the index, and never misses
EF_SEARCH = 200

_DEPTH: Any = bindparam("depth")


def search(probe: Probe) -> dict[str, float]:
    """Ids with their cosines, best first."""
    if not probe.space:
        return {}
    if probe.bank.size > EXACT_ROWS and probe.scope.conditions.narrow and _scope_is_small(probe):
        return _run(probe, _within_scope, probe.space)
    if probe.bank.size > EXACT_ROWS and probe.space.indexed:
        found = _by_index(probe)
        if len(found) == probe.effort.depth:
            return found
    return _run(probe, _nearest, probe.space, False)


def _by_index(probe: Probe) -> dict[str, float]:
    """All banks share the index, so it may give up before it has found enough of this one."""
    hnsw = {"hnsw.iterative_scan": "relaxed_order", "hnsw.ef_search": str(EF_SEARCH)}
    tune(probe.connection, enable_sort="off", **hnsw)
    found = _run(probe, _nearest, probe.space, True)
    tune(probe.connection, enable_sort="on")
    return found


def _run(probe: Probe, build: Any, *shape: Any) -> dict[str, float]:
    rows = probe.run(build, *shape, depth=probe.effort.depth).all()
    return {key: -distance for key, distance in sorted(rows, key=lambda row: (row[1], row[0]))}


def _scope_is_small(probe: Probe) -> bool:
    return bool(probe.run(_count, most=EXACT_ROWS + 1).scalar_one() <= EXACT_ROWS)


def _count(conditions: Conditions) -> Statement:
    some = select(memories.c.id).where(conditions.on(memories)).limit(bindparam("most"))
    return select(func.count()).select_from(some.subquery())


def _nearest(conditions: Conditions, space: Space, by_index: bool) -> Statement:
    """Walk the bank's vectors from the nearest on, and keep those in scope."""
    distance = space.distance(vectors, by_index=by_index).label("distance")
    ranked = select(vectors.c.memory_id, distance).where(space.holds(vectors)).order_by(distance)
    near = ranked.offset(0).subquery()
    admitted = near.join(conditions.admit(near.c.memory_id), true())
    return select(near).select_from(admitted).order_by(near.c.distance).limit(_DEPTH)


def _within_scope(conditions: Conditions, space: Space) -> Statement:
    """Walk the scope's few memories, and sort their vectors."""
    own = select(space.distance(vectors).label("distance")).where(
        space.holds(vectors), vectors.c.memory_id == memories.c.id
    )
    vector = own.limit(1).lateral()
    scored = select(memories.c.id, vector.c.distance).select_from(memories.join(vector, true()))
    return scored.where(conditions.on(memories)).order_by(vector.c.distance).limit(_DEPTH)
