"""Choose what eviction takes next. A passage stands for itself and its facts."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Connection, false, func, or_, select, true

from lorebank.store import grounds
from lorebank.store.sql import Record, Statement, among
from lorebank.store.tables import evidence, memories, supersessions
from lorebank.types.forget import Eviction
from lorebank.upkeep.doom import Doom, doom, facts_of, links, rows

_OWN = (grounds.QUOTE, grounds.CORRECTED)


def candidates(bank_id: str, rules: Eviction, now: datetime) -> Statement:
    """Those that are `due` by age or expiry, then for a size cap all others, in their order."""
    fact = memories.alias()
    quoting = select(
        func.max(fact.c.importance).label("importance"),
        func.count().filter(fact.c.source_id == memories.c.id).label("own"),
    ).where(
        evidence.c.bank_id == bank_id,
        evidence.c.source_id == memories.c.id,
        evidence.c.role.in_(_OWN),
    )
    its_fact = (fact.c.bank_id == bank_id) & (fact.c.id == evidence.c.memory_id)
    facts = quoting.select_from(evidence.join(fact, its_fact)).lateral()
    weight = func.coalesce(facts.c.importance, memories.c.importance)
    expired = func.coalesce(memories.c.expires_at <= now, False)
    reasons: list[ColumnElement[bool]] = [expired if rules.expired else false()]
    if rules.older_than_days is not None:
        old = memories.c.said_at < now - timedelta(days=rules.older_than_days)
        reasons.append(
            old & (func.greatest(weight, memories.c.importance) < rules.spare_importance)
        )
    due = or_(*reasons)
    return (
        select(memories.c.id, weight.label("weight"), facts.c.own, due.label("due"))
        .select_from(memories.join(facts, true()))
        .where(
            memories.c.bank_id == bank_id,
            memories.c.ordinal.is_not(None),
            due if rules.max_memories is None else true(),
        )
        .order_by(due.label("due").desc(), weight, memories.c.said_at, memories.c.id)
    )


def doom_evicted(
    connection: Connection, bank_id: str, chosen: Sequence[Record], rules: Eviction
) -> Doom:
    """What a passage has superseded goes with it, or it would be current again.

    If that would take something more important than itself and worth sparing, the passage stays.
    """
    families = _families(connection, bank_id, {row.id for row in chosen})
    linked = _in_supersessions(connection, bank_id, set().union(*families.values()))
    plain = {key for key, family in families.items() if not family & linked}
    taken: set[str] = set()
    for row in (row for row in chosen if row.id not in plain):
        highest = _highest_in_history(connection, bank_id, families[row.id])
        if highest < rules.spare_importance or highest <= row.weight:
            taken |= families[row.id]
    doomed = doom(connection, bank_id, taken)
    trims = {key: trim for key, trim in doomed.trims.items() if key not in plain}
    return Doom(doomed.ids | plain, trims, doomed.bystanders)


def _families(connection: Connection, bank_id: str, ids: set[str]) -> dict[str, set[str]]:
    """Each passage with its facts and corrections, less the facts that other passages repeat."""
    own = [link for link in links(connection, bank_id, "source_id", ids) if link.role in _OWN]
    quoted = grounds.sources(connection, bank_id, {link.memory_id for link in own}, grounds.QUOTE)
    families = {key: {key} for key in ids}
    for link in own:
        if quoted[link.memory_id] <= ids:
            families[link.source_id].add(link.memory_id)
    return families


def _highest_in_history(connection: Connection, bank_id: str, family: set[str]) -> float:
    history = doom(connection, bank_id, family).ids - family
    found = rows(connection, bank_id, "id", history | facts_of(connection, bank_id, history))
    return max((r.importance for r in found.values() if r.origin != "consolidated"), default=0)


def _in_supersessions(connection: Connection, bank_id: str, ids: Collection[str]) -> set[str]:
    link = supersessions.c
    found = select(link.old_id, link.new_id).where(
        link.bank_id == bank_id, among(link.old_id, ids) | among(link.new_id, ids)
    )
    return {key for pair in connection.execute(found) for key in pair}
