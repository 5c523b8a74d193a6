"""What readers return, how they fail, and the shapes of text that they share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import zip_longest
from typing import NamedTuple

from lorebank.errors import InvalidInputError

MAX_FILE_BYTES = 64 * 2**20
MAX_UNPACKED_BYTES = 128 * 2**20  # of a DOCX's XML
MAX_CHARACTERS = 32 * 2**20
MAX_ENTRIES = 200_000


class Entry(NamedTuple):
    """A row, a turn, or a whole text."""

    text: str
    said_at: datetime | None = None
    conversation: str = ""
    warning: str | None = None


class UnreadableError(InvalidInputError):
    """The message lacks only the file's name."""


def require_few(count: int) -> None:
    if count > MAX_ENTRIES:
        raise UnreadableError(f"it has over {MAX_ENTRIES:,} rows or records; split it")


@contextmanager
def damage_reported(kind: str) -> Iterator[None]:
    """Parsers of binary formats raise errors of every type on a damaged file."""
    try:
        yield
    except UnreadableError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"[:120]
        raise UnreadableError(f"it is damaged, or not a {kind} file ({cause})") from error


def squeeze(text: str) -> str:
    return " ".join(text.split())


def column_name(text: str) -> str:
    return squeeze(text.replace("_", " ")).lower().rstrip(":")


def row_text(fields: Iterable[tuple[str, str]]) -> str:
    """One line, so that it stays one passage and is not taken for a conversation."""
    return "; ".join(f"{name}: {value}" if name else value for name, value in fields if value)


def table_blocks(rows: Sequence[Sequence[str]], *, headed: bool) -> list[str]:
    """A paragraph for each row of a table in a text."""
    rows = [row for row in rows if any(row)]
    if not headed or len(rows) < 2:
        return [" | ".join(filter(None, row)) for row in rows]
    names = [column_name(cell) for cell in rows[0]]
    return [row_text(zip_longest(names, row, fillvalue="")) for row in rows[1:]]
