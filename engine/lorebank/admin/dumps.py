"""A backup's format: a line that names the schema, then rows as pg_dump writes them, gzipped.

Only the rows are ever read. No statement of the file is run, so it needs no trust beyond its data.
"""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from lorebank.errors import InvalidInputError

_HEADER = re.compile(rb"-- Lorebank backup, schema (\d{4})\n")
_COPY = re.compile(r'COPY .+\."?(\w+)"? \((.+)\) FROM stdin;\n')
_END_OF_ROWS = b"\\.\n"
_END = b"-- PostgreSQL database dump complete\n"


class Block(NamedTuple):
    table: str
    columns: list[str]
    rows: Iterator[bytes]
    """In COPY's text format. They must be read before the next block."""


def dump(revision: str, tables: Iterable[Block]) -> Iterator[bytes]:
    yield f"-- Lorebank backup, schema {revision}\n".encode()
    for block in tables:
        columns = ", ".join(f'"{name}"' for name in block.columns)
        yield f"COPY public.{block.table} ({columns}) FROM stdin;\n".encode()
        yield from block.rows
        yield _END_OF_ROWS
    yield _END


def revision_of(path: Path) -> str:
    try:
        with gzip.open(path) as file:
            found = _HEADER.fullmatch(file.readline(100))
    except (gzip.BadGzipFile, EOFError, zlib.error):
        found = None
    if not found:
        raise InvalidInputError(
            f"{path} is not a backup made by `memory-api backup`, or it is damaged. "
            "One bank's export is read by `memory-api import`"
        )
    return found[1].decode()


def blocks(path: Path) -> Iterator[Block]:
    """Each table's rows, parents first. Damage may show only after the last of them."""
    lines, complete = _lines(path), False
    for line in lines:
        complete = complete or line == _END
        if found := _COPY.fullmatch(line.decode(errors="replace")):
            columns = [name.strip('"') for name in found[2].split(", ")]
            yield Block(found[1], columns, _rows(lines))
    if not complete:
        raise damaged(path, "it ends early")


def damaged(path: Path, cause: object) -> InvalidInputError:
    return InvalidInputError(f"{path} is damaged ({cause}); nothing was changed")


def _rows(lines: Iterator[bytes]) -> Iterator[bytes]:
    for line in lines:
        if line == _END_OF_ROWS:
            return
        yield line


def _lines(path: Path) -> Iterator[bytes]:
    try:
        with gzip.open(path) as file:
            yield from file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise damaged(path, error) from None
