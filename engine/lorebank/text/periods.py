"""Runs of whole days, and the calendar arithmetic on them."""

from collections.abc import Callable
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

MONTHS_IN = {"month": 1, "quarter": 3, "year": 12, "decade": 120}
DAYS_IN = {"day": 1, "night": 1, "week": 7, "weekend": 7, "fortnight": 14}


class Days(NamedTuple):
    """From the first day to the last, both included."""

    first: date
    last: date


def one_day(day: date) -> Days:
    """That day alone."""
    return Days(day, day)


def months(year: int, month: int, count: int = 1) -> Days:
    """`count` months, from the start of this one."""
    first = date(year, month, 1)
    return Days(first, first + relativedelta(months=count, days=-1))


def shift(day: date, count: int, unit: str) -> date:
    """The day `count` units later."""
    if unit in MONTHS_IN:
        return day + relativedelta(months=count * MONTHS_IN[unit])
    return day + timedelta(count * DAYS_IN[unit])


def around(day: date, unit: str) -> Days:
    """The calendar's week, month or other unit that holds a day. A week ends with its weekend."""
    if length := MONTHS_IN.get(unit):
        year, month = divmod((day.year * 12 + day.month - 1) // length * length, 12)
        return months(year, month + 1, length)
    if unit in ("day", "night"):
        return one_day(day)
    sunday = day + timedelta(6 - day.weekday())
    return Days(sunday - timedelta(1 if unit == "weekend" else DAYS_IN[unit] - 1), sunday)


def weekday_from(day: date, weekday: int, direction: int) -> date:
    """The nearest such weekday after (1) or before (-1) a day, never that day itself."""
    return day + timedelta(direction * ((direction * (weekday - day.weekday())) % 7 or 7))


def yearly(in_year: Callable[[int], Days], today: date, which: str) -> Days:
    """One occurrence of something yearly: last, this, next, or the latest or coming one."""
    found = []
    for year in range(today.year - 4, today.year + 5):
        with suppress(ValueError):  # not every year has a 29 February
            found.append(in_year(year))
    match which:
        case "last":
            return max(days for days in found if days.last < today)
        case "next":
            return min(days for days in found if days.first > today)
        case "latest":
            return max(days for days in found if days.first <= today)
        case "coming":
            return min(days for days in found if days.last >= today)
    return min(found, key=lambda days: max(days.first - today, today - days.last))


def part_of(days: Days, index: int, parts: int) -> Days:
    """One of several equal parts, counted from 0."""
    length = (days.last - days.first).days + 1
    first = days.first + timedelta(length * index // parts)
    return Days(first, max(first, days.first + timedelta(length * (index + 1) // parts - 1)))
