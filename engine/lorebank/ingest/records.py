"""Rows with named fields, from a table or from JSON, become passages that stand alone."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from lorebank.ingest.entries import Entry, row_text
from lorebank.ingest.moments import Cell, dating_column, names_a_date, read_column, spelled
from lorebank.types.files import DateOrder

_SERIAL = re.compile(r"[345]\d{4}(\.\d+)?")  # a spreadsheet's count of days: 1982 to 2064
_SERIAL_ZERO = datetime(1899, 12, 30, tzinfo=UTC)


class Record(NamedTuple):
    place: str
    fields: dict[str, str]


def record_entries(records: Sequence[Record], order: DateOrder | None) -> list[Entry]:
    dates = _dates(records, order)
    dating = dates.get(dating_column(list(dates)) or "", {})
    entries = []
    for number, (_, fields) in enumerate(records):
        moments = {name: dates[name].get(number) for name in fields if name in dates}
        spellings = {name: spelled(moment) for name, moment in moments.items() if moment}
        entries.append(Entry(row_text((fields | spellings).items()), dating.get(number)))
    return entries


def _dates(records: Sequence[Record], order: DateOrder | None) -> dict[str, dict[int, datetime]]:
    """By column, then by the record's number."""
    columns: dict[str, dict[int, Cell]] = defaultdict(dict)
    for number, (place, fields) in enumerate(records):
        for name, text in fields.items():
            columns[name][number] = Cell(place, _without_serial(name, text))
    dates = {}
    for name, cells in columns.items():
        moments = read_column(list(cells.values()), order, named=names_a_date(name))
        if any(moments):
            dates[name] = {n: moment for n, moment in zip(cells, moments, strict=True) if moment}
    return dates


def _without_serial(name: str, text: str) -> str:
    if _SERIAL.fullmatch(text) and "date" in name.split() and "to date" not in name:
        return spelled(_SERIAL_ZERO + timedelta(seconds=round(float(text) * 86400)))
    return text
