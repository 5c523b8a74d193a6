"""Keep a repeated fact when its first passage goes. The caller holds the bank's lock."""

from sqlalchemy import Connection, delete, select, update

from lorebank.store import grounds
from lorebank.store.sql import Record
from lorebank.store.tables import evidence, memories, mentions, supersessions


def rehome(connection: Connection, bank_id: str, facts: set[str], doomed: set[str]) -> set[str]:
    """Move each fact to the earliest passage left that states it, if that has all of its words.

    Returns the facts that stay.
    """
    quoted = grounds.sources(connection, bank_id, facts, grounds.QUOTE)
    left = {fact_id: ids - doomed for fact_id, ids in quoted.items() if ids - doomed}
    rows = grounds.rows(connection, bank_id, set(left).union(*left.values()))
    moved = set()
    for fact_id, ids in left.items():
        home = min((rows[key] for key in ids), key=lambda row: (row.said_at, row.id))
        if grounds.supports(home, _wording(connection, rows[fact_id])):
            _move(connection, fact_id, home)
            moved.add(fact_id)
    return moved


def _wording(connection: Connection, fact: Record) -> str:
    names = select(mentions.c.name).where(
        mentions.c.bank_id == fact.bank_id, mentions.c.memory_id == fact.id
    )
    return " ".join([fact.text, *connection.scalars(names)])


def _move(connection: Connection, fact_id: str, home: Record) -> None:
    bank_id = home.bank_id
    fact = update(memories).where(memories.c.bank_id == bank_id, memories.c.id == fact_id)
    connection.execute(fact.values(grounds.homed_in(home)))
    connection.execute(
        delete(evidence).where(
            evidence.c.bank_id == bank_id,
            evidence.c.memory_id == fact_id,
            evidence.c.role == grounds.CONTEXT,
        )
    )
    ended = update(supersessions).where(
        supersessions.c.bank_id == bank_id, supersessions.c.new_id == fact_id
    )
    connection.execute(ended.values(at=home.said_at))
