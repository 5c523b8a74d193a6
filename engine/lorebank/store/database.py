"""Connections and transactions. Postgres's errors become ours here."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import psycopg
from psycopg.types.string import TextLoader
from sqlalchemy import Connection, Engine, create_engine, exc, func, select

from lorebank.errors import SetupError, UnavailableError
from lorebank.settings import Settings
from lorebank.store.embedded import EmbeddedPostgres
from lorebank.store.sql import Statement

# Every statement names one bank and has an index to go by, whatever the statistics say.
_PLANNER = {"enable_seqscan": "off", "jit": "off"}


class Database:
    """Readers and writers have a pool each, so that writers waiting on a bank delay no recall."""

    def __init__(self, settings: Settings) -> None:
        self._closed = False
        self._embedded: EmbeddedPostgres | None = None
        if settings.database_url:
            self.url = _plain_url(settings.database_url.get_secret_value())
        else:
            self._embedded = EmbeddedPostgres(settings)
            self.url = self._embedded.start()
        self._readers = self._pool(settings.pool_size, "REPEATABLE READ")
        self._writers = self._pool(settings.pool_size, "READ COMMITTED")
        self._reserve = self._pool(1, "READ COMMITTED")
        self._glances = self._pool(2, "AUTOCOMMIT")

    @contextmanager
    def read(self, **settings: str) -> Iterator[Connection]:
        """One snapshot of the database. Call no model while it is open."""
        with _translated(), self._readers.begin() as connection:
            tune(connection, **_PLANNER, **settings)
            yield connection

    @contextmanager
    def glance(self) -> Iterator[Connection]:
        """For looking up a row: it costs no transaction, and does not queue behind the readers."""
        with _translated(), self._glances.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction. To change a bank, begin with `banks.lock`, and call no model."""
        with _translated(), self._writers.begin() as connection:
            tune(connection, **_PLANNER)
            yield connection

    @contextmanager
    def write_at_once(self) -> Iterator[Connection]:
        """A transaction that does not queue behind the writers. It must wait for no lock."""
        with _translated(), self._reserve.begin() as connection:
            tune(connection, **_PLANNER)
            yield connection

    def close(self) -> None:
        self._closed = True
        self._readers.dispose()
        self._writers.dispose()
        self._reserve.dispose()
        self._glances.dispose()
        if self._embedded:
            self._embedded.stop()

    def _pool(self, size: int, isolation: Any) -> Engine:
        return create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            isolation_level=isolation,
            pool_size=size,
            max_overflow=0,
            pool_pre_ping=True,
            pool_use_lifo=True,
            hide_parameters=True,
            use_native_hstore=False,
        )

    def _connect(self) -> psycopg.Connection[Any]:
        if self._closed:  # or a call that outlives the engine would start Postgres again
            raise UnavailableError("this Lorebank is closed; open another")
        try:
            return _connect(self.url)
        except psycopg.OperationalError:
            if not self._embedded:
                raise
            self._embedded.ensure_running()
            return _connect(self.url)


def tune(connection: Connection, **settings: str) -> None:
    """Set Postgres's parameters until the transaction ends."""
    connection.execute(_set_local(tuple(settings.items())))


@cache
def _set_local(settings: tuple[tuple[str, str], ...]) -> Statement:
    return select(*(func.set_config(name, value, True) for name, value in settings))


def _connect(url: str) -> psycopg.Connection[Any]:
    connection = psycopg.connect(url, connect_timeout=5, client_encoding="utf8")
    connection.adapters.register_loader("uuid", TextLoader)
    # A pooler makes up the process id that it announces, and may not carry prepared statements.
    direct = connection.execute("SELECT pg_backend_pid()").fetchone() == (
        connection.info.backend_pid,
    )
    connection.rollback()
    connection.prepare_threshold = 1 if direct else None
    return connection


def _plain_url(url: str) -> str:
    """The URL as libpq takes it, without the driver that SQLAlchemy's users name."""
    scheme, separator, rest = url.partition("://")
    plain = scheme.partition("+")[0] + separator + rest if separator else url
    try:
        parts = psycopg.conninfo.conninfo_to_dict(plain)
    except psycopg.ProgrammingError:
        raise SetupError(
            "LOREBANK_DATABASE_URL is not a Postgres URL; it should look like "
            "postgresql://user:password@host:5432/database"
        ) from None
    # Such a password spills into the host or the port, which Postgres's errors repeat.
    if separator and "@" in f"{parts.get('host')}{parts.get('port')}{parts.get('dbname')}"[1:]:
        raise SetupError("in LOREBANK_DATABASE_URL's password, write @ as %40 and / as %2F")
    return plain


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except exc.TimeoutError as error:
        raise UnavailableError(
            "every database connection is busy; try again, or raise LOREBANK_POOL_SIZE"
        ) from error
    except exc.OperationalError as error:
        if isinstance(error.orig, psycopg.errors.DiskFull):
            raise UnavailableError(
                "the database's disk is full; nothing was changed. Free some space and try again"
            ) from error
        cause = str(error.orig).partition("\n")[0]
        raise UnavailableError(f"the database is unavailable: {cause}") from error
