"""Read and check an export, a line at a time. Every error names its line."""

import codecs
import json
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import IO, Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from lorebank.errors import InvalidInputError
from lorebank.text.clean import clean
from lorebank.types.fields import describe
from lorebank.upkeep.records import FORMAT, KINDS, VERSION, End, Fields, Header, Kind

MAX_LINE_LENGTH = 16 * 2**20
_CHUNK = 2**16
_KINDS = {kind.name: kind for kind in KINDS}
_FOREIGN = "this is not a Lorebank export, which opens with a header record on a line of its own"
_PACKED = (b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"BZh", b"\xfd7zXZ")

M = TypeVar("M", bound=BaseModel)


class Line(NamedTuple):
    number: int
    kind: Kind
    fields: Fields


def fault(number: int, cause: str) -> InvalidInputError:
    return InvalidInputError(clean(f"line {number}: {cause}; nothing was imported"))


def read(file: IO[bytes]) -> tuple[Header, Iterator[Line]]:
    """The records end without an error only if the file is whole."""
    lines = ((number, text) for number, text in _lines(file) if text.strip())
    number, text = next(lines, (1, ""))
    if not text:
        raise fault(number, "the file is empty")
    try:
        name, fields = _object(number, text)
    except InvalidInputError:
        if '"header"' in text and f'"{FORMAT}"' in text:  # ours, but damaged
            raise
        raise fault(number, _FOREIGN) from None
    if name != "header" or fields.get("format") != FORMAT:
        raise fault(number, _FOREIGN)
    if isinstance(version := fields.get("version"), int) and version > VERSION:
        raise fault(number, f"the format's version {version} needs a newer Lorebank than this one")
    return _checked(number, name, Header, fields), _records(lines, number)


def _records(lines: Iterator[tuple[int, str]], number: int) -> Iterator[Line]:
    counts: Counter[str] = Counter()
    for number, text in lines:
        name, fields = _object(number, text)
        if (name == "bank") == bool(counts):
            raise fault(number, "one bank record must come right after the header")
        if name == "end":
            _check_counts(number, counts, Counter(_checked(number, name, End, fields).records))
            if extra := next(lines, None):
                raise fault(extra[0], "there is more after the end record")
            return
        if name not in _KINDS:
            raise fault(number, f"{name[:40]!r} is not a kind of record that may stand here")
        counts[name] += 1
        yield Line(number, _KINDS[name], _checked(number, name, _KINDS[name].fields, fields))
    raise fault(number, "the file stops here with no end record, so it was cut short")


def _check_counts(number: int, found: Counter[str], stated: Counter[str]) -> None:
    for name in {**found, **stated}:
        if found[name] != stated[name]:
            cause = f"{stated[name]} {name[:40]} records were written, but {found[name]} are here"
            raise fault(number, cause)


def _checked(number: int, name: str, model: type[M], fields: dict[str, Any]) -> M:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise fault(number, f"in this {name} record, {describe(error.errors())}") from None


def _object(number: int, text: str) -> tuple[str, dict[str, Any]]:
    try:
        text.encode()
        fields = json.loads(text)
    except UnicodeEncodeError:
        raise fault(number, "this is not UTF-8 text") from None
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise fault(number, f"this is not JSON ({cause}): the file is damaged or cut") from None
    except (RecursionError, ValueError):
        raise fault(number, "this is nested too deeply, or has too long a number") from None
    if not (isinstance(fields, dict) and isinstance(fields.get("record"), str)):
        raise fault(number, 'this is not a JSON object with a "record" field')
    return fields.pop("record"), fields


def _lines(file: IO[bytes]) -> Iterator[tuple[int, str]]:
    """Windows PowerShell's `>` writes UTF-16, so that is read too."""
    number, rest = 0, ""
    for text in _decoded(file):
        rest += text
        held = "\r" if rest.endswith("\r") else ""  # its line feed may be in the next chunk
        whole = rest.removesuffix(held).replace("\r\n", "\n").replace("\r", "\n")
        *ended, rest = (whole + held).split("\n")
        yield from enumerate(ended, number + 1)
        number += len(ended)
        if len(rest) > MAX_LINE_LENGTH:
            raise fault(number + 1, "this line is too long to be a record")
    yield number + 1, rest


def _decoded(file: IO[bytes]) -> Iterator[str]:
    head = file.read(_CHUNK)
    if head.startswith(_PACKED):
        raise fault(1, "the file is compressed; unpack it first")
    wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    decoder = codecs.getincrementaldecoder("utf-16" if wide else "utf-8-sig")(
        "surrogatepass" if wide else "surrogateescape"
    )
    yield decoder.decode(head)
    yield from map(decoder.decode, iter(partial(file.read, _CHUNK), b""))
