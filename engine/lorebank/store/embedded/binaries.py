"""Finds Postgres's programs, fetching them on first use."""

import os
import re
import shutil
import stat
import subprocess
from pathlib import Path

from platformdirs import user_cache_path

from lorebank import conda
from lorebank.errors import SetupError
from lorebank.settings import Settings

_MAJOR = 18
_OLDEST_MAJOR = 17  # the first with the builtin C.UTF-8 locale
_SPECS = (f"postgresql {_MAJOR}.*", "pgvector >=0.8")
_PROGRAMS = ("postgres", "initdb")
_SYSTEM_CACHE = Path("/var/cache/lorebank")
_LONGEST_CACHE = 200  # bytes; conda patches the path into fields of 255 inside the programs
_SHELL_SYNTAX = frozenset('"$`\\\n')  # initdb hands its own path to a shell, in double quotes


def postgres_bin(settings: Settings) -> Path:
    """The folder that holds `postgres` and `initdb`."""
    if settings.postgres_bin:
        return _checked(settings.postgres_bin)
    return conda.install(_cache(settings) / f"postgres-{_MAJOR}", _SPECS) / "bin"


def major_version(folder: Path) -> int:
    """The major version of the programs in `folder`."""
    program = folder / "postgres"
    result = subprocess.run([program, "--version"], capture_output=True, text=True, check=False)
    if found := re.search(r"\(PostgreSQL\) (\d+)", result.stdout):
        return int(found[1])
    raise SetupError(f"{program} does not report a version: {result.stderr or result.stdout}")


def _checked(folder: Path) -> Path:
    setting = f"LOREBANK_POSTGRES_BIN is {folder}"
    if missing := [name for name in _PROGRAMS if not shutil.which(folder / name)]:
        raise SetupError(f"{setting}, which lacks {', '.join(missing)}.")
    if obstacle := _obstacle(folder.resolve()):
        raise SetupError(f"{setting}, but {obstacle}. Move Postgres elsewhere, such as /opt.")
    if (major := major_version(folder)) < _OLDEST_MAJOR:
        raise SetupError(f"{setting}, with Postgres {major}. Use {_OLDEST_MAJOR} or later.")
    return folder


def _cache(settings: Settings) -> Path:
    """The cache folder if Postgres can run from there, or else a standard one where it can."""
    cache = settings.cache_dir.resolve()
    try:
        cache.mkdir(parents=True, exist_ok=True)
        if len(bytes(cache)) <= _LONGEST_CACHE and not _obstacle(cache):
            return cache
        if os.geteuid() != 0:
            return user_cache_path("lorebank")
        if not _SYSTEM_CACHE.exists():
            _SYSTEM_CACHE.mkdir(parents=True, exist_ok=True)
            _SYSTEM_CACHE.chmod(0o755)
    except OSError as error:
        raise SetupError(
            f"Cannot make a folder for Postgres's programs: {error}. "
            "Set LOREBANK_CACHE_DIR to a folder that you can write and every user can enter."
        ) from error
    return _SYSTEM_CACHE


def _obstacle(folder: Path) -> str | None:
    """Why Postgres cannot run from `folder`, if it cannot."""
    if symbols := _SHELL_SYNTAX.intersection(str(folder)):
        return f"initdb cannot run from a path with {min(symbols)!r} in it"
    if os.geteuid() == 0:
        for step in (folder, *folder.parents):
            if not step.stat().st_mode & stat.S_IXOTH:
                return f"Postgres refuses to run as root, and other users cannot enter {step}"
    return None
