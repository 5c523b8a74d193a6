"""Empty a bank, a table at a time. The caller holds the bank's lock."""

from collections import Counter
from collections.abc import Collection

from sqlalchemy import Connection, Table, Text, cast, column, delete, func, select, table, update
from sqlalchemy.dialects.postgresql import JSONB

from lorebank.retain.later import extract_later
from lorebank.services import Services
from lorebank.store.erase import erase
from lorebank.store.tables import banks, documents, entities, memories, metadata
from lorebank.types.pages import Deletion

# The tables that hold nothing of a bank's memories.
_SETTINGS = ("banks", "directives", "mental_models", "llm_usage")

_JOBS = table("procrastinate_jobs", column("args", JSONB), column("status"))


def delete_bank(connection: Connection, bank_id: str) -> Deletion:
    return _empty(connection, bank_id, keep=())


def clear_bank(connection: Connection, bank_id: str) -> Deletion:
    emptied = update(banks).where(banks.c.bank_id == bank_id)
    connection.execute(emptied.values(memory_count=0, term_count=0, updated_at=func.now()))
    return _empty(connection, bank_id, keep=_SETTINGS)


def delete_memories(
    connection: Connection, services: Services, bank_id: str, ids: Collection[str]
) -> Deletion:
    """Remove some of a bank's memories. The caller counts the documents that go with them."""
    erased = erase(connection, bank_id, ids)
    extract_later(connection, services, bank_id, erased.reopened)
    return _deletion(erased.origins, entities=erased.entities)


def count_rows(connection: Connection, owned: Table, bank_id: str) -> int:
    counting = select(func.count()).select_from(owned).where(owned.c.bank_id == bank_id)
    return connection.execute(counting).scalar_one()


def _empty(connection: Connection, bank_id: str, keep: Collection[str]) -> Deletion:
    """Children go first, in one statement each: a cascade would delete them row by row."""
    origins = select(memories.c.origin, func.count()).where(memories.c.bank_id == bank_id)
    counts = Counter(dict(connection.execute(origins.group_by(memories.c.origin)).all()))
    gone = {
        owned: connection.execute(delete(owned).where(owned.c.bank_id == bank_id)).rowcount
        for owned in reversed(metadata.sorted_tables)
        if "bank_id" in owned.c and owned.name not in keep
    }
    queued = cast(_JOBS.c.status, Text) == "todo"
    connection.execute(delete(_JOBS).where(_JOBS.c.args["bank_id"].astext == bank_id, queued))
    return _deletion(counts, documents=gone[documents], entities=gone[entities])


def _deletion(origins: Counter[str], *, entities: int, documents: int = 0) -> Deletion:
    return Deletion(
        passages=origins["verbatim"],
        facts=origins["extracted"],
        observations=origins["consolidated"],
        documents=documents,
        entities=entities,
    )
