"""Remove memories, and all that rests on them. The caller holds the bank's lock."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, Connection, delete, exists, select, update
from sqlalchemy.dialects.postgresql import insert

from lorebank.store import backlog, mentions, postings
from lorebank.store.sql import among
from lorebank.store.tables import documents, evidence, memories, supersessions


@dataclass
class Erased:
    origins: Counter[str] = field(default_factory=Counter)
    """How many memories of each origin went."""
    entities: int = 0
    reopened: set[str] = field(default_factory=set)
    """Passages to extract again. They are in the backlog, for an operation to take on."""


def erase(connection: Connection, bank_id: str, ids: Collection[str]) -> Erased:
    """Remove these memories.

    A fact goes with the passage that it was worded from, and with any other that it drew on; so
    does an observation with any of its facts. Passages that had said the same are extracted again.
    """
    if not ids:
        return Erased()
    facts = _resting_on(connection, bank_id, set(ids))
    doomed = {*ids, *facts, *_resting_on(connection, bank_id, facts)}
    reopened = _quoted_by(connection, bank_id, facts - set(ids))
    reopened = (reopened | _release_echoes(connection, bank_id, doomed)) - doomed
    backlog.add(connection, bank_id, backlog.EXTRACT, reopened, None)
    _bridge_supersessions(connection, bank_id, doomed)
    postings.withdraw(connection, bank_id, doomed)
    entities = mentions.withdraw(connection, bank_id, doomed)
    gone = delete(memories).where(memories.c.bank_id == bank_id, among(memories.c.id, doomed))
    rows = connection.execute(gone.returning(memories.c.origin, memories.c.document_id)).all()
    _drop_empty(connection, bank_id, {row.document_id for row in rows})
    return Erased(Counter(row.origin for row in rows), entities, reopened)


def _resting_on(connection: Connection, bank_id: str, ids: set[str]) -> set[str]:
    worded_from: ColumnElement[bool] = exists().where(
        memories.c.bank_id == bank_id,
        memories.c.id == evidence.c.memory_id,
        memories.c.source_id == evidence.c.source_id,
    )
    resting = select(evidence.c.memory_id).where(
        evidence.c.bank_id == bank_id,
        among(evidence.c.source_id, ids),
        (evidence.c.role != "quote") | worded_from,
    )
    return set(connection.scalars(resting))


def _quoted_by(connection: Connection, bank_id: str, facts: set[str]) -> set[str]:
    quoted = select(evidence.c.source_id).where(
        evidence.c.bank_id == bank_id,
        among(evidence.c.memory_id, facts),
        evidence.c.role == "quote",
    )
    return set(connection.scalars(quoted))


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
    return set(heirs.values())


def _bridge_supersessions(connection: Connection, bank_id: str, doomed: set[str]) -> None:
    """If A gave way to B and B to C, then without B, A gives way to C."""
    earlier, later = supersessions.alias(), supersessions.alias()
    bridges = select(earlier.c.bank_id, earlier.c.old_id, later.c.new_id, later.c.at).where(
        earlier.c.bank_id == bank_id,
        later.c.bank_id == bank_id,
        among(earlier.c.new_id, doomed),
        ~among(earlier.c.old_id, doomed),
        later.c.old_id == earlier.c.new_id,
        later.c.new_id != earlier.c.old_id,
    )
    adding = insert(supersessions).from_select(list(supersessions.c), bridges)
    while connection.execute(adding.on_conflict_do_nothing().returning(supersessions.c.at)).all():
        pass


def _drop_empty(connection: Connection, bank_id: str, document_ids: set[str]) -> None:
    filled = exists().where(memories.c.bank_id == bank_id, memories.c.document_id == documents.c.id)
    connection.execute(
        delete(documents).where(
            documents.c.bank_id == bank_id, among(documents.c.id, document_ids), ~filled
        )
    )
