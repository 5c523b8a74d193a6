"""The temporal strategy: what happened, or was said, in the window that the query asks about."""

from datetime import datetime, timedelta

from sqlalchemy import bindparam, select, true, union

from lorebank.recall.probe import Probe
from lorebank.store.scope import Conditions
from lorebank.store.sql import Statement
from lorebank.store.tables import Time, memories, vectors
from lorebank.store.vectors import Space
from lorebank.text.dates import Period

SCANNED = 500  # of a crowded window, for each of the two kinds of time
AFTERMATH = timedelta(days=7)  # people tell of a thing in the days after it
_LONGEST_EVENT = timedelta(days=366)


def search(probe: Probe) -> list[str]:
    """The window's memories that are nearest to the query, or else the latest."""
    window = probe.query.window
    if not window:
        return []
    bounds = {"start": window.start, "end": window.end, "told_by": window.end + AFTERMATH}
    rows = probe.run(
        _statement,
        probe.space,
        earliest=max(window.start, datetime(3, 1, 1, tzinfo=window.start.tzinfo)) - _LONGEST_EVENT,
        depth=probe.effort.depth // 2,
        **bounds,
    )
    return list(rows.scalars())


def nearness(window: Period, said_at: datetime, occurred: Period | None) -> float:
    """1 inside the window, less in its aftermath or for an event that only overlaps it, else 0."""
    late = (said_at - window.end) / AFTERMATH
    told = 0.0 if said_at < window.start else 1.0 if late <= 0 else max(0.0, 0.6 * (1 - late))
    if not occurred:
        return told
    if occurred.start > window.end or occurred.end < window.start:
        return 0.75 * told
    vague = occurred.end - occurred.start > 8 * (window.end - window.start)
    return max(told, 0.5 if vague else 1.0)


def _statement(conditions: Conditions, space: Space | None) -> Statement:
    start, end, told_by, earliest = (
        bindparam(name, type_=Time) for name in ("start", "end", "told_by", "earliest")
    )
    row = memories.c
    in_scope = select(row.id, row.said_at).where(conditions.on(memories)).limit(SCANNED)
    said = in_scope.where(row.said_at.between(start, told_by)).order_by(row.said_at)
    happened = in_scope.where(row.occurred_start.between(earliest, end), row.occurred_end >= start)
    dated = union(said, happened.order_by(row.occurred_start.desc())).subquery()
    found = select(dated.c.id).limit(bindparam("depth"))
    if not space:
        return found.order_by(dated.c.said_at.desc(), dated.c.id)
    own = select(space.distance(vectors).label("distance")).where(
        space.holds(vectors), vectors.c.memory_id == dated.c.id
    )
    vector = own.limit(1).lateral()
    return found.select_from(dated.outerjoin(vector, true())).order_by(
        vector.c.distance, dated.c.id
    )
