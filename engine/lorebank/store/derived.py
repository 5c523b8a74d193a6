"""Keep corrections, links and observations true to new labels. The caller holds the bank's lock."""

from collections.abc import Collection

from sqlalchemy import Connection, delete, or_, select

from lorebank.store import backlog, chains, grounds
from lorebank.store.sql import among
from lorebank.store.tables import evidence, memories, supersessions


def with_corrections(connection: Connection, bank_id: str, passages: Collection[str]) -> set[str]:
    """These passages and their corrections, which always have the same labels."""
    found, latest = set(passages), set(passages)
    while latest := grounds.resting_on(connection, bank_id, latest, grounds.CORRECTED) - found:
        found |= latest
    return found


def relabelled(connection: Connection, bank_id: str, ids: set[str]) -> set[str]:
    """Call once these memories have their new labels. Returns what must go, to be derived again."""
    _unlink_across_tags(connection, bank_id, ids)
    observations = grounds.resting_on(connection, bank_id, ids, grounds.FACT)
    grounds.observe_again(connection, bank_id, observations)
    return observations | _merged_across_labels(connection, bank_id, ids)


def _unlink_across_tags(connection: Connection, bank_id: str, ids: set[str]) -> None:
    """A fact is superseded only within its own tags, so each side is reconciled again."""
    old, new, link = memories.alias(), memories.alias(), supersessions.c
    crossing = delete(supersessions).where(
        *(table.c.bank_id == bank_id for table in (supersessions, old, new)),
        among(link.old_id, ids) | among(link.new_id, ids),
        old.c.id == link.old_id,
        new.c.id == link.new_id,
        old.c.tags != new.c.tags,
        old.c.origin != "consolidated",
    )
    parted = set(connection.scalars(crossing.returning(link.old_id)))
    rows = grounds.rows(connection, bank_id, chains.current(connection, bank_id, parted | ids))
    facts = [row.id for row in rows.values() if row.origin == "extracted"]
    grounds.queue(connection, bank_id, backlog.RECONCILE, facts)


def _merged_across_labels(connection: Connection, bank_id: str, ids: set[str]) -> set[str]:
    fact, passage = memories.alias(), memories.alias()
    labels = ("metadata", "category", "expires_at")
    merged = select(evidence.c.memory_id).where(
        *(table.c.bank_id == bank_id for table in (evidence, fact, passage)),
        among(evidence.c.memory_id, ids) | among(evidence.c.source_id, ids),
        evidence.c.role == grounds.QUOTE,
        fact.c.id == evidence.c.memory_id,
        passage.c.id == evidence.c.source_id,
        or_(*(fact.c[name].is_distinct_from(passage.c[name]) for name in labels)),
    )
    return set(connection.scalars(merged))
