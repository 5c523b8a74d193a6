"""Count what a bank holds."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Column, Connection, Date, cast, func, literal, select

from lorebank.store import tables
from lorebank.store.emptying import count_rows
from lorebank.store.sql import Record
from lorebank.store.tables import llm_usage, memories
from lorebank.types.banks import BankStats, DailyGrowth, DailyUsage
from lorebank.types.memory import TokenUsage

# Each kind of link, by the column of the memory that it starts from.
_LINKS = {
    "entity": tables.mentions.c.memory_id,
    "cause": tables.causes.c.effect_id,
    "evidence": tables.evidence.c.memory_id,
    "supersession": tables.supersessions.c.new_id,
}


def stats_of(connection: Connection, bank_id: str) -> BankStats:
    statuses = _tally(connection, bank_id, tables.operations.c.status)
    return BankStats(
        bank_id=bank_id,
        total_documents=count_rows(connection, tables.documents, bank_id),
        total_entities=count_rows(connection, tables.entities, bank_id),
        backlog={"index": 0, "extract": 0, **_tally(connection, bank_id, tables.backlog.c.step)},
        pending_operations=statuses["pending"] + statuses["processing"],
        failed_operations=statuses["failed"],
        operations_by_status=statuses,
        **_nodes(connection, bank_id),
        **_links(connection, bank_id),
        **_usage(connection, bank_id),
    )


def _tally(connection: Connection, bank_id: str, by: Column[str]) -> Counter[str]:
    counting = select(by, func.count()).where(by.table.c.bank_id == bank_id).group_by(by)
    return Counter(dict(connection.execute(counting).all()))


def _nodes(connection: Connection, bank_id: str) -> dict[str, Any]:
    day = cast(func.timezone(literal("UTC", literal_execute=True), memories.c.stored_at), Date)
    groups = (memories.c.origin, memories.c.type, day.label("day"))
    counting = select(*groups, func.count().label("n")).where(memories.c.bank_id == bank_id)
    rows = connection.execute(counting.group_by(*groups)).all()
    origins = _summed(rows, "origin")
    return {
        "total_nodes": origins.total(),
        "total_observations": origins["consolidated"],
        "nodes_by_origin": origins,
        "nodes_by_fact_type": _summed(rows, "type"),
        "growth": [DailyGrowth(day=d, memories=n) for d, n in sorted(_summed(rows, "day").items())],
    }


def _summed(rows: Sequence[Record], by: str) -> Counter[Any]:
    sums: Counter[Any] = Counter()
    for row in rows:
        sums[row._mapping[by]] += row.n
    return sums


def _links(connection: Connection, bank_id: str) -> dict[str, Any]:
    breakdown: dict[str, Counter[str]] = defaultdict(Counter)
    for link, start in _LINKS.items():
        counting = select(memories.c.type, func.count()).where(
            memories.c.bank_id == bank_id, start.table.c.bank_id == bank_id, start == memories.c.id
        )
        for kind, count in connection.execute(counting.group_by(memories.c.type)):
            breakdown[kind][link] = count
    by_link: Counter[str] = sum(breakdown.values(), Counter())
    return {
        "total_links": by_link.total(),
        "links_by_link_type": by_link,
        "links_by_fact_type": {kind: links.total() for kind, links in breakdown.items()},
        "links_breakdown": breakdown,
    }


def _usage(connection: Connection, bank_id: str) -> dict[str, Any]:
    spent = select(llm_usage).where(llm_usage.c.bank_id == bank_id)
    rows = connection.execute(spent.order_by(llm_usage.c.day, llm_usage.c.purpose)).all()
    sums = {name: sum(row._mapping[name] for row in rows) for name in TokenUsage.model_fields}
    return {"usage": TokenUsage(**sums), "usage_by_day": [DailyUsage(**r._asdict()) for r in rows]}
