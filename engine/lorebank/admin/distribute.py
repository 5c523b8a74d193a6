"""Shard a database by bank, over the data nodes of a Citus cluster."""

from contextlib import closing
from typing import NamedTuple

from sqlalchemy import Connection, column, exc, func, select, table

from lorebank.errors import ConflictError, SetupError
from lorebank.settings import Settings
from lorebank.store import shards
from lorebank.store.database import Database, tune
from lorebank.store.migrate import SETUP_LOCK, migrate
from lorebank.store.tables import BANK_TABLES

DEFAULT_SHARDS = 32

_EXTENSIONS = table("pg_extension", column("extname"))
_NODES = table("pg_dist_node", column("noderole"), column("isactive"), column("shouldhaveshards"))
_DATA_NODES = select(func.count()).where(
    _NODES.c.noderole == "primary", _NODES.c.isactive, _NODES.c.shouldhaveshards
)


class Distributed(NamedTuple):
    shards: int
    nodes: int
    changed: bool


def distribute(settings: Settings, count: int | None = None) -> Distributed:
    """Safe to run again. Writes wait while the rows are copied, and reads go on."""
    if not settings.database_url:
        raise SetupError(
            "the embedded database cannot be distributed. Set LOREBANK_DATABASE_URL to a Citus "
            "coordinator; `memory-api backup` and `restore` move your data there"
        )
    with closing(Database(settings)) as database:
        with database.read() as connection:
            nodes = _data_nodes(connection)
        migrate(database)
        try:
            return _shard(database, count, nodes)
        except exc.DBAPIError as error:
            cause = str(error.orig).partition("\n")[0]
            raise SetupError(f"Citus refused ({cause}). Mend that, and run this again") from None


def _shard(database: Database, wanted: int | None, nodes: int) -> Distributed:
    """The copies go in a transaction of their own: its locks clash with reads, and it may lose."""
    with database.write() as connection:
        tune(connection, statement_timeout="0")
        connection.execute(select(func.pg_advisory_xact_lock(SETUP_LOCK)))
        count = shards.shard_count(connection) or wanted or DEFAULT_SHARDS
        if wanted and wanted != count:
            raise ConflictError(f"the database has {count} shards already; leave --shards out")
        changed = bool(shards.shard(connection, count))
    with database.write() as connection:
        shards.drop_copies(connection, [each.name for each in BANK_TABLES])
    return Distributed(count, nodes, changed)


def _data_nodes(connection: Connection) -> int:
    if not connection.scalar(select(func.count()).where(_EXTENSIONS.c.extname == "citus")):
        raise SetupError(
            "this database lacks the Citus extension. On every node, install Citus, put it first "
            "in shared_preload_libraries, and run CREATE EXTENSION citus in this database"
        )
    if not (nodes := connection.execute(_DATA_NODES).scalar_one()):
        raise SetupError("this Citus cluster has no data node; add each with citus_add_node()")
    return nodes
