"""Reclaim the space of deleted rows, while reads and writes go on."""

from typing import Any

import psycopg
from psycopg.sql import SQL, Identifier

from lorebank.errors import ConflictError, SetupError, UnavailableError
from lorebank.store.database import Database
from lorebank.store.ids import hash64
from lorebank.store.tables import metadata
from lorebank.types.forget import Compacted, TableSize

_TABLES = (*metadata.tables, "procrastinate_jobs", "procrastinate_events")
_LOCK = hash64("lorebank.compact")
_UNFINISHED = """
    SELECT relname FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
    WHERE indrelid = %s::regclass AND NOT indisvalid AND relname ~ '_cc(new|old)[0-9]*$'
"""


def compact(database: Database) -> Compacted:
    """Neither statement can run in a transaction, so this has a connection of its own."""
    try:
        with psycopg.connect(database.url, autocommit=True, prepare_threshold=None) as connection:
            if not _value(connection, "SELECT pg_try_advisory_lock(%s)", _LOCK):
                raise ConflictError("the database is already being compacted")
            sizes = [_compact(connection, table) for table in _TABLES]
            _value(connection, "SELECT pg_advisory_unlock(%s)", _LOCK)
    except psycopg.errors.InsufficientPrivilege as error:
        raise SetupError(f"compaction must run as the tables' owner: {error}") from error
    except psycopg.OperationalError as error:
        cause = str(error).partition("\n")[0]
        raise UnavailableError(f"compaction stopped, and can be run again: {cause}") from error
    return Compacted(
        bytes_before=sum(size.bytes_before for size in sizes),
        bytes_after=sum(size.bytes_after for size in sizes),
        tables=sizes,
    )


def _compact(connection: psycopg.Connection[Any], table: str) -> TableSize:
    """Indexes come first: vacuuming an HNSW index that is full of dead rows is slow."""
    size = "SELECT pg_total_relation_size(%s::regclass)"
    before = _value(connection, size, table)
    for (leftover,) in connection.execute(_UNFINISHED, [table]).fetchall():
        connection.execute(SQL("DROP INDEX CONCURRENTLY {}").format(Identifier(leftover)))
    connection.execute(SQL("REINDEX TABLE CONCURRENTLY {}").format(Identifier(table)))
    connection.execute(SQL("VACUUM (ANALYZE) {}").format(Identifier(table)))
    return TableSize(name=table, bytes_before=before, bytes_after=_value(connection, size, table))


def _value(connection: psycopg.Connection[Any], query: str, argument: object) -> Any:
    return connection.execute(query, [argument]).fetchall()[0][0]
