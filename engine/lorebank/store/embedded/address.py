"""How a client reaches the socket, which lies inside the cluster and is as private as the data."""

import hashlib
import os
import re
import stat
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from psycopg import pq

from lorebank.errors import SetupError
from lorebank.store.embedded.cluster import SUPERUSER

PORT = 5432  # only part of the socket's name: nothing listens on TCP
SOCKET = f".s.PGSQL.{PORT}"

_LONGEST_SOCKET = 103  # bytes, on macOS; Linux allows 107
_PLAIN_PATH = re.compile(r"[\w./ -]+", re.ASCII)  # a comma, for one, would make a list of hosts


def connection_uri(cluster: Path) -> str:
    """A libpq URI that is the same for `cluster` each time."""
    direct = len(bytes(cluster / SOCKET)) <= _LONGEST_SOCKET and _PLAIN_PATH.fullmatch(str(cluster))
    host = cluster if direct else _shortcut(cluster)
    return f"postgresql://{SUPERUSER}@/postgres?host={quote(str(host))}&port={PORT}"


def answers(uri: str) -> bool:
    """Whether a server at `uri` is ready for connections."""
    return pq.PGconn.ping(f"{uri}&connect_timeout=2".encode()) == pq.Ping.OK


def _shortcut(cluster: Path) -> Path:
    """A short link to `cluster`, in a folder that no other user can change."""
    folder = Path(f"/tmp/lorebank-{os.geteuid()}")  # not TMPDIR, which can itself be too long
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise SetupError(
            f"{folder} is not a private folder of yours. "
            "Remove it, or set LOREBANK_DATA_DIR to a short, plain path."
        )
    link = folder / hashlib.sha256(bytes(cluster)).hexdigest()[:16]
    with suppress(FileExistsError):
        link.symlink_to(cluster)
    return link
