"""Empty a bank, a table at a time. The caller holds the bank's lock."""

from collections.abc import Collection

from sqlalchemy import Connection, Table, delete, func, select

from lorebank.store import queued
from lorebank.store.tables import BANK_TABLES, documents, entities, memories, model_versions
from lorebank.types.forget import Forgotten


def empty(connection: Connection, bank_id: str, keep: Collection[str] = ()) -> None:
    """Children go first, in one statement each: a cascade would delete them row by row."""
    for owned in reversed(BANK_TABLES):
        if owned.name not in keep:
            connection.execute(delete(owned).where(owned.c.bank_id == bank_id))
    connection.execute(delete(queued.jobs).where(queued.WAITING, queued.bank_of_job == bank_id))


def contents(connection: Connection, bank_id: str) -> Forgotten:
    """What emptying the bank would take."""
    origins = select(memories.c.origin, func.count()).where(memories.c.bank_id == bank_id)
    counts = dict(connection.execute(origins.group_by(memories.c.origin)).all())
    return Forgotten(
        passages=counts.get("verbatim", 0),
        facts=counts.get("extracted", 0),
        observations=counts.get("consolidated", 0),
        documents=count_rows(connection, documents, bank_id),
        entities=count_rows(connection, entities, bank_id),
        answers=count_rows(connection, model_versions, bank_id),
    )


def count_rows(connection: Connection, owned: Table, bank_id: str) -> int:
    counting = select(func.count()).select_from(owned).where(owned.c.bank_id == bank_id)
    return connection.execute(counting).scalar_one()
