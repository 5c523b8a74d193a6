"""Remove memories, and all that rests on them. The caller holds the bank's lock."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, Connection, delete, exists, select, update

from lorebank.store import backlog, chains, grounds, mental_models, mentions, postings
from lorebank.store.rehome import rehome
from lorebank.store.sql import among
from lorebank.store.tables import documents, evidence, memories


@dataclass
class Erased:
    origins: Counter[str] = field(default_factory=Counter)
    """How many memories of each origin went."""
    entities: int = 0
    reopened: set[str] = field(default_factory=set)
    """Passages to extract again. They are in the backlog, for an operation to take on."""


def erase(connection: Connection, bank_id: str, ids: Collection[str]) -> Erased:
    """Remove these memories.

    A fact goes with the passage that it was worded from, and with any other that it drew on, unless
    a passage that repeated it has all of its words. If it goes, such passages are extracted again.
    A correction goes with the text that it corrects. An observation goes with any of its facts, and
    is rebuilt from the rest. What the removed memories had superseded is current again.
    """
    if not ids:
        return Erased()
    doomed = _with_dependants(connection, bank_id, set(ids))
    quoted = grounds.sources(connection, bank_id, doomed - set(ids), grounds.QUOTE)
    grounds.observe_again(connection, bank_id, doomed - set(ids))
    heirs = _release_echoes(connection, bank_id, doomed)
    bereft = chains.bridge(connection, bank_id, doomed)
    mental_models.withdraw(connection, bank_id, doomed)
    postings.withdraw(connection, bank_id, doomed)
    entities = mentions.withdraw(connection, bank_id, doomed)
    gone = delete(memories).where(memories.c.bank_id == bank_id, among(memories.c.id, doomed))
    rows = connection.execute(gone.returning(memories.c.origin, memories.c.document_id)).all()
    _drop_empty(connection, bank_id, {row.document_id for row in rows})
    unread = _restore(connection, bank_id, bereft - heirs)
    reopened = chains.current(connection, bank_id, heirs.union(unread, *quoted.values()) - doomed)
    backlog.add(connection, bank_id, backlog.EXTRACT, reopened, None)
    return Erased(Counter(row.origin for row in rows), entities, reopened)


def _with_dependants(connection: Connection, bank_id: str, ids: set[str]) -> set[str]:
    """A fact that finds a new home stays, but its observations were dated by the old one."""
    doomed, latest = set(ids), ids
    while latest:
        resting = _resting_on(connection, bank_id, latest) - doomed
        moved = rehome(connection, bank_id, resting, doomed | resting)
        dated = grounds.resting_on(connection, bank_id, moved, grounds.FACT)
        latest = ((resting - moved) | dated) - doomed
        doomed |= latest
    return doomed


def _resting_on(connection: Connection, bank_id: str, ids: set[str]) -> set[str]:
    worded_from: ColumnElement[bool] = exists().where(
        memories.c.bank_id == bank_id,
        memories.c.id == evidence.c.memory_id,
        memories.c.source_id == evidence.c.source_id,
    )
    resting = select(evidence.c.memory_id).where(
        evidence.c.bank_id == bank_id,
        among(evidence.c.source_id, ids),
        (evidence.c.role != grounds.QUOTE) | worded_from,
    )
    return set(connection.scalars(resting))


def _release_echoes(connection: Connection, bank_id: str, doomed: set[str]) -> set[str]:
    """The first echo of a memory that goes becomes the original for the others."""
    in_bank = memories.c.bank_id == bank_id
    echoes = select(memories.c.echo_of, memories.c.id).where(
        in_bank, among(memories.c.echo_of, doomed), ~among(memories.c.id, doomed)
    )
    heirs = dict(connection.execute(echoes.order_by(memories.c.id.desc())).all())
    for original, heir in heirs.items():
        repeats = update(memories).where(in_bank, memories.c.echo_of == original)
        connection.execute(repeats.where(memories.c.id != heir).values(echo_of=heir))
        connection.execute(repeats.values(echo_of=None))
        # A copy of what no longer held must not come back as news.
        stated = {original, *grounds.resting_on(connection, bank_id, [original], grounds.QUOTE)}
        ends = chains.leaving(connection, bank_id, stated)
        chains.add(connection, bank_id, (link._replace(old_id=heir) for link in ends))
    return set(heirs.values())


def _restore(connection: Connection, bank_id: str, ids: set[str]) -> set[str]:
    """Have the facts that hold again reconciled. Returns the passages that were never extracted."""
    restored = grounds.rows(connection, bank_id, chains.current(connection, bank_id, ids)).values()
    facts = [row.id for row in restored if row.origin == "extracted"]
    grounds.queue(connection, bank_id, backlog.RECONCILE, facts)
    passages = (row for row in restored if row.origin == "verbatim")
    return {
        row.id
        for row in passages
        if row.given.get("extract", True)
        and not grounds.resting_on(connection, bank_id, [row.id], grounds.QUOTE)
    }


def _drop_empty(connection: Connection, bank_id: str, document_ids: set[str]) -> None:
    filled = exists().where(memories.c.bank_id == bank_id, memories.c.document_id == documents.c.id)
    connection.execute(
        delete(documents).where(
            documents.c.bank_id == bank_id, among(documents.c.id, document_ids), ~filled
        )
    )
