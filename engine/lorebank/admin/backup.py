"""Write the whole database to one file, from one snapshot, while it is in use."""

import gzip
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import IO

from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy import Integer, cast, func, select

from lorebank.admin.dumps import header
from lorebank.errors import InvalidInputError, NotFoundError, SetupError, UnavailableError
from lorebank.settings import Settings
from lorebank.store.connector import options_for
from lorebank.store.database import Database
from lorebank.store.embedded.binaries import major_version, postgres_bin
from lorebank.store.embedded.cluster import flush_folder
from lorebank.store.migrate import revision_in
from lorebank.store.tables import metadata

# The queue's tables are left out: workers make its jobs again from the operations.
_OPTIONS = (
    *("--data-only", "--no-owner", "--no-privileges", "--no-password", "--encoding=UTF8"),
    *(f"--table={name}" for name in metadata.tables),
)
_SERVER_VERSION = select(cast(func.current_setting("server_version_num"), Integer))


def backup(settings: Settings, path: Path) -> None:
    """It does not migrate, so a new release can back up what an older one wrote."""
    with closing(Database(settings)) as database:
        with database.read() as connection:
            revision = revision_in(connection)
            major = connection.execute(_SERVER_VERSION).scalar_one() // 10_000
        if not revision:
            raise NotFoundError(
                "this database holds nothing of Lorebank's; "
                "check LOREBANK_DATA_DIR or LOREBANK_DATABASE_URL"
            )
        program = _pg_dump(settings, major)
        with _replacing(path) as file, gzip.GzipFile("", "wb", 3, file) as zipped:
            zipped.write(header(revision))
            _dump(program, database.url, zipped)


def _pg_dump(settings: Settings, major: int) -> Path:
    """One that is at least as new as the server. The embedded database's is fetched if need be."""
    found = None if settings.postgres_bin or not settings.database_url else shutil.which("pg_dump")
    if found and major_version(Path(found).parent, "pg_dump") >= major:
        return Path(found)
    folder = postgres_bin(settings)
    if (own := major_version(folder, "pg_dump")) < major:
        raise SetupError(
            f"the database runs Postgres {major}, which pg_dump {own} cannot read. "
            f"Set LOREBANK_POSTGRES_BIN to the programs of Postgres {major}"
        )
    return folder / "pg_dump"


def _dump(program: Path, url: str, file: gzip.GzipFile) -> None:
    """Any user can read a command line, so the password goes by the environment."""
    parts = {**conninfo_to_dict(url), **options_for(url)}
    variables = {"PGPASSWORD": parts.pop("password")} if "password" in parts else {}
    parts.pop("sslpassword", None)
    command = [str(program), *_OPTIONS, f"--dbname={make_conninfo(**parts)}"]
    with TemporaryFile() as complaints:
        with subprocess.Popen(
            command,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=complaints,
        ) as process:
            assert process.stdout
            shutil.copyfileobj(process.stdout, file)
        if process.returncode:
            complaints.seek(0)
            cause = complaints.read().decode(errors="replace").strip()
            raise UnavailableError(f"no backup was written: {cause or 'pg_dump was stopped'}")


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """A private file that takes the path's place once it is whole and on the disk."""
    if path.exists() and not path.is_file():
        raise InvalidInputError(f"{path} is not an ordinary file; name the file to write")
    path = path.resolve()
    with NamedTemporaryFile(dir=path.parent, prefix=".backup-", delete=False) as made:
        partial = Path(made.name)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    flush_folder(path.parent)
