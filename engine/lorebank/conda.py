"""Fetches from conda-forge what PyPI lacks: Postgres, pgvector and spaCy's model."""

import asyncio
import json
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock

from lorebank.errors import SetupError

_CHANNELS = ["conda-forge"]


def install(prefix: Path, specs: Sequence[str], *, dependencies: bool = True) -> Path:
    """Install `specs` into `prefix` unless that is done already, and return `prefix`.

    The folder belongs to this function, which empties it when `specs` change or when an earlier
    install was cut short. Programs land in `prefix/bin`.

    With `dependencies=False` the newest match of each spec is unpacked as it was packed, so a
    pure Python package lands in `prefix/site-packages/<import name>`. spaCy's model is then
    `prefix/site-packages/en_core_web_sm/en_core_web_sm-<version>`.
    """
    marker = prefix / ".installed"
    request = json.dumps({"specs": sorted(specs), "dependencies": dependencies})
    if _reads(marker, request):
        return prefix
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{prefix}.lock"):
            if not _reads(marker, request):
                marker.unlink(missing_ok=True)
                _replace(prefix, specs, dependencies)
                marker.write_text(request)
    except OSError as error:
        raise SetupError(f"Cannot install {', '.join(specs)} in {prefix}: {error}") from error
    return prefix


def _reads(marker: Path, request: str) -> bool:
    try:
        return marker.read_text() == request
    except OSError:
        return False


def _replace(prefix: Path, specs: Sequence[str], dependencies: bool) -> None:
    print(f"Fetching {', '.join(specs)} from conda-forge into {prefix}", file=sys.stderr)
    if prefix.exists():
        shutil.rmtree(prefix)
    downloads = prefix / ".downloads"
    downloads.mkdir(parents=True)
    fetch = _link if dependencies else _unpack
    try:
        with ThreadPoolExecutor(1) as thread:  # the caller's thread may be running an event loop
            thread.submit(asyncio.run, fetch(prefix, specs, downloads)).result()
    except Exception as error:  # rattler's errors have no narrower base in common
        raise SetupError(
            f"Cannot fetch {', '.join(specs)} from conda-forge. "
            f"The first start needs the network. The cause: {error}"
        ) from error
    shutil.rmtree(downloads)
    _make_readable(prefix)


async def _link(prefix: Path, specs: Sequence[str], downloads: Path) -> None:
    import rattler

    records = await rattler.solve(
        _CHANNELS,
        specs,
        gateway=rattler.Gateway(downloads / "index", show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"Downloading {len(records)} packages, {megabytes:.0f} MB", file=sys.stderr)
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=True)


async def _unpack(prefix: Path, specs: Sequence[str], downloads: Path) -> None:
    import rattler
    from rattler.package_streaming import download_and_extract

    gateway = rattler.Gateway(downloads / "index", show_progress=True)
    for spec in specs:
        found = await gateway.query(
            _CHANNELS, [rattler.Subdir.current(), "noarch"], [spec], recursive=False
        )
        records = [record for subdir in found for record in subdir]
        if not records:
            raise LookupError(f"no package matches {spec}")
        newest = max(records, key=lambda record: (record.version, record.build_number))
        print(f"Downloading {newest.file_name}, {(newest.size or 0) / 1e6:.0f} MB", file=sys.stderr)
        await download_and_extract(rattler.Client(), newest.url, prefix, newest.sha256)


def _make_readable(prefix: Path) -> None:
    """Undo a strict umask: the packages are public, and another account may have to run them."""
    for path in [prefix, *prefix.rglob("*")]:
        if not path.is_symlink():
            mode = path.stat().st_mode
            path.chmod(mode | (0o055 if mode & 0o100 else 0o044))
