"""Bring a database to this release's schema."""

from importlib.resources import files

from sqlalchemy import Connection, column, exc, func, select, table, text

from lorebank.errors import SetupError
from lorebank.store import shards
from lorebank.store.database import Database, words_of

SETUP_LOCK = 0x4C6F7265  # held by whoever changes the schema
_EXTENSIONS = table("pg_extension", column("extname"), column("extversion"))
_MIGRATIONS = files("lorebank_migrations")


def migrate(database: Database) -> None:
    """Servers that start together take turns, and all but the first find nothing to do."""
    with database.read() as connection:
        if _is_current(connection):
            return
    with database.write() as connection:
        connection.execute(select(func.pg_advisory_xact_lock(SETUP_LOCK)))
        if not _is_current(connection):
            upgrade(connection)


def revisions() -> list[str]:
    """Read from the files' names, so that an ordinary start need not import Alembic."""
    names = (file.name for file in (_MIGRATIONS / "versions").iterdir())
    return sorted(name[:4] for name in names if name[:4].isdigit())


def revision_in(connection: Connection) -> str | None:
    """None if the database has no schema yet. One from a newer release is refused."""
    if connection.scalar(select(func.to_regclass("lorebank_version"))) is None:
        return None
    found = connection.scalar(select(column("version_num")).select_from(table("lorebank_version")))
    known = revisions()
    if found not in known:
        raise SetupError(
            f"the database has schema {found}, from a newer Lorebank than this one, which knows "
            f"up to {known[-1]}; upgrade Lorebank"
        )
    return str(found)


def _is_current(connection: Connection) -> bool:
    return revision_in(connection) == revisions()[-1]


def _due(connection: Connection, last: str | None) -> list[str]:
    current, known = revision_in(connection) or "", revisions()
    return [each for each in known if current < each <= (last or known[-1])]


def _require_pgvector(connection: Connection) -> None:
    """On Citus, even CREATE EXTENSION IF NOT EXISTS is for the extension's owner alone."""
    try:
        if not extension_version(connection, "vector"):
            connection.execute(text("CREATE EXTENSION vector"))
    except exc.DBAPIError as error:
        raise SetupError(
            f"this Postgres lacks the pgvector extension ({words_of(error)}). Install pgvector 0.8 "
            "or later on its server and run CREATE EXTENSION vector as a superuser, or unset "
            "LOREBANK_DATABASE_URL to use the embedded database"
        ) from None
    require_recent_pgvector(extension_version(connection, "vector"))


def extension_version(connection: Connection, name: str) -> str:
    """Empty if this database lacks it."""
    found = select(_EXTENSIONS.c.extversion).where(_EXTENSIONS.c.extname == name)
    return connection.scalar(found) or ""


def require_recent_pgvector(version: str) -> None:
    if tuple(int(part) for part in version.split(".")[:2]) < (0, 8):
        raise SetupError(
            f"this Postgres has pgvector {version}; install 0.8 or later and run "
            "ALTER EXTENSION vector UPDATE"
        )


def upgrade(connection: Connection, last: str | None = None) -> None:
    """In a distributed database, a revision's new tables are sharded before the next one runs."""
    from alembic import command
    from alembic.config import Config

    if count := shards.shard_count(connection):
        shards.one_connection_a_node(connection)
    _require_pgvector(connection)
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    try:
        for revision in _due(connection, last):
            command.upgrade(config, revision)
            if count:
                shards.drop_copies(connection, shards.shard(connection, count))
    except exc.ProgrammingError as error:
        raise SetupError(
            f"could not create Lorebank's tables ({words_of(error)}); nothing was changed. "
            "Give Lorebank a database of its own, in which its user may create tables"
        ) from None
