"""Each way to write a date, beside the function that reads it.

A reader raises ValueError or OverflowError for a date that does not exist.
"""

import re
from collections.abc import Callable
from datetime import date, timedelta
from typing import NamedTuple

from lorebank.text import date_words as words
from lorebank.text.date_words import COUNT, DAY, MONTH, SEASON, UNIT, WEEKDAY, WHICH, YEAR
from lorebank.text.periods import Days, around, months, one_day, shift, weekday_from, yearly


class Viewpoint(NamedTuple):
    """The day on which something is said, and whether it speaks of the future."""

    today: date
    ahead: bool = False


Fields = dict[str, str]
Reader = Callable[[Fields, Viewpoint], Days]

_OF_YEAR = rf"(?:(?:,? |,)(?:of )?(?:{YEAR}|(?P<years>last|this|next) year))"
_NO_UNIT = r"(?! (?:times|people|percent|minutes|hours|days|weeks|months|years)\b)"
_NAMED_DAYS = {
    **dict.fromkeys(("day before yesterday", "night before last"), -2),
    **dict.fromkeys(("yesterday", "昨天", "昨日"), -1),
    **dict.fromkeys(("today", "tonight", "tonite", "this morning", "this afternoon"), 0),
    **dict.fromkeys(("this evening", "今天", "今日"), 0),
    "day after tomorrow": 2,
    **dict.fromkeys(("tomorrow", "明天", "明日"), 1),
}


def _in_its_year(in_year: Callable[[int], Days], fields: Fields, view: Viewpoint) -> Days:
    if "year" in fields:
        return in_year(int(fields["year"]))
    if "years" in fields:
        return in_year(view.today.year + words.direction_of(fields["years"]))
    if "which" in fields:
        which = ("this", "next", "last")[words.direction_of(fields["which"])]
        return yearly(in_year, view.today, which)
    return yearly(in_year, view.today, "coming" if view.ahead else "latest")


def _calendar(fields: Fields, view: Viewpoint) -> Days:
    name = fields["month"]
    month = int(name) if name.isdigit() else words.MONTH_NUMBERS[name[:3]]
    if "day" not in fields:
        return _in_its_year(lambda year: months(year, month), fields, view)
    first, last = sorted((int(fields["day"]), int(fields.get("other", fields["day"]))))
    return _in_its_year(lambda y: Days(date(y, month, first), date(y, month, last)), fields, view)


def _numeric(fields: Fields, view: Viewpoint) -> Days:
    month, day = sorted((int(fields["a"]), int(fields["b"])))
    if month != day and day <= 12:
        raise ValueError("either number could be the month")
    return one_day(date(int(fields["year"]), month, day))


def _season(fields: Fields, view: Viewpoint) -> Days:
    month = words.SEASONS[fields["season"]]
    return _in_its_year(lambda year: months(year - (month == 12), month, 3), fields, view)


def _holiday(fields: Fields, view: Viewpoint) -> Days:
    month, day = words.HOLIDAYS[fields["holiday"]]
    return _in_its_year(lambda year: one_day(date(year, month, day)), fields, view)


def _thanksgiving(fields: Fields, view: Viewpoint) -> Days:
    """As in the United States: the fourth Thursday of November."""
    return _in_its_year(lambda y: one_day(weekday_from(date(y, 11, 21), 3, 1)), fields, view)


def _quarter(fields: Fields, view: Viewpoint) -> Days:
    first = 3 * int(fields["quarter"]) - 2
    return _in_its_year(lambda year: months(year, first, 3), fields, view)


def _year(fields: Fields, view: Viewpoint) -> Days:
    return months(int(fields["year"]), 1, 120 if "decade" in fields else 12)


def _named_day(fields: Fields, view: Viewpoint) -> Days:
    return one_day(view.today + timedelta(_NAMED_DAYS[fields["name"]]))


def _other_day(fields: Fields, view: Viewpoint) -> Days:
    return Days(view.today - timedelta(7), view.today - timedelta(1))


def _weekday(fields: Fields, view: Viewpoint) -> Days:
    weekday = words.WEEKDAYS[fields["weekday"][:3]]
    if week := fields.get("week"):
        monday = around(shift(view.today, words.direction_of(week), "week"), "week").first
        return one_day(monday + timedelta(weekday))
    direction = words.direction_of(fields.get("which", ""))
    if not direction and weekday == view.today.weekday():
        return one_day(view.today)
    return one_day(weekday_from(view.today, weekday, direction or (1 if view.ahead else -1)))


def _day_of_month(fields: Fields, view: Viewpoint) -> Days:
    day = int(fields["day"])
    step = int(day < view.today.day) if view.ahead else -int(day > view.today.day)
    return one_day(shift(view.today, step, "month").replace(day=day))


def _unit(fields: Fields, view: Viewpoint) -> Days:
    step = words.direction_of(fields["which"])
    if fields["which"] == "this coming" and fields["unit"] == "weekend":
        step = 0
    return around(shift(view.today, step, fields["unit"]), fields["unit"])


def _weekend(fields: Fields, view: Viewpoint) -> Days:
    current = view.ahead or view.today.weekday() >= 5
    return around(shift(view.today, 0 if current else -1, "week"), "weekend")


def _distance(fields: Fields, view: Viewpoint) -> Days:
    """A count of weeks is rough, so it stands for the week around the day that it gives."""
    if "within" in fields and not view.ahead:
        raise ValueError("a duration, as in 'built it in two days'")
    sign, unit = -1 if "ago" in fields else 1, fields["unit"]
    first, last = sorted(shift(view.today, sign * n, unit) for n in words.count_of(fields["count"]))
    if unit in ("week", "fortnight"):
        return Days(first - timedelta(3), last + timedelta(3))
    unit = "year" if unit == "decade" else unit
    return Days(around(first, unit).first, around(last, unit).last)


def _rolling(fields: Fields, view: Viewpoint) -> Days:
    count = words.count_of(fields.get("count"))[1] * (1 if "next" in fields else -1)
    return Days(*sorted((view.today, shift(view.today, count, fields["unit"]))))


_FORMS: list[tuple[str, Reader]] = [
    (rf"{YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?:t[\d:.]{{5,15}}z?)?", _calendar),
    (rf"(?<![a-z]-){YEAR}-(?P<month>0\d|1[0-2])(?!-)", _calendar),
    (rf"(?:{YEAR}年)?(?P<month>\d\d?)月(?:(?P<day>\d\d?)[日号])?", _calendar),
    (rf"(?P<a>\d\d?)[-/.](?P<b>\d\d?)[-/.]{YEAR}", _numeric),
    (
        rf"(?:(?P<other>\d\d?)(?:st|nd|rd|th)?(?: ?- ?| to | and ))?{DAY}(?: of |[ -])?{MONTH}"
        rf"{_OF_YEAR}?",
        _calendar,
    ),
    (rf"{DAY}-{MONTH}-{YEAR}", _calendar),
    (
        rf"{MONTH} (?:the )?{DAY}(?:(?: ?- ?| to | and )(?P<other>\d\d?)(?:st|nd|rd|th)?)?"
        rf"{_NO_UNIT}{_OF_YEAR}?",
        _calendar,
    ),
    (rf"{MONTH}{_OF_YEAR}", _calendar),
    (rf"{WHICH} (?P<month>{words.FULL_MONTH})(?! \d)", _calendar),
    (rf"(?P<bare>)(?P<month>{words.FULL_MONTH})", _calendar),
    (rf"{SEASON}{_OF_YEAR}", _season),
    (rf"(?<!the ){WHICH} {SEASON}(?! of)", _season),
    (rf"(?:in|during|over) the {SEASON}(?!,? (?:of|\d))", _season),
    (rf"(?:{WHICH} |(?P<bare>))(?P<holiday>{'|'.join(words.HOLIDAYS)}){_OF_YEAR}?", _holiday),
    (rf"(?:{WHICH} |(?P<bare>))(?P<holiday>thanksgiving){_OF_YEAR}?", _thanksgiving),
    (rf"q(?P<quarter>[1-4]){_OF_YEAR}", _quarter),
    (rf"{YEAR}[- ]?q(?P<quarter>[1-4])", _quarter),
    (r"(?P<bare>)q(?P<quarter>[1-4])", _quarter),
    (r"(?P<bare>)(?P<year>1\d{3}|2[01]\d\d)", _year),
    (rf"{YEAR}年", _year),
    (r"(?P<bare>)(?P<year>(?:1\d|20)\d0)(?P<decade>'?s)", _year),
    (rf"(?P<name>{'|'.join(_NAMED_DAYS)})", _named_day),
    (r"the other (?:day|night)", _other_day),
    (
        rf"(?<!every )(?<!each )(?:(?<!the ){WHICH} )?{WEEKDAY}"
        r"(?: (?:of )?(?P<week>last|this|next) week)?",
        _weekday,
    ),
    (rf"(?P<week>last|this|next) week,? on {WEEKDAY}", _weekday),
    (rf"(?<!the ){WHICH} (?P<weekday>mon|tues?|wed|thu|thurs?|fri)", _weekday),
    (r"on the (?P<day>\d\d?)(?:st|nd|rd|th)(?= ?[.,!?]|$| at | and )", _day_of_month),
    (rf"(?<!the )(?<!my )(?<!his )(?<!our ){WHICH} (?!day){UNIT}(?! of\b)", _unit),
    (r"(?:over|during|at|on) the weekend(?! of| before| after)", _weekend),
    (rf"{COUNT} {UNIT}s? (?:(?P<ago>ago|back)|from (?:now|today))", _distance),
    (rf"(?P<within>in) {COUNT} {UNIT}s?(?! ago)", _distance),
    (
        rf"(?:(?:in|over|during|for|within) the (?:last|(?P<next>next|coming))|(?<!this )past)"
        rf" (?:{COUNT} )?{UNIT}s?(?! of\b| before\b)",
        _rolling,
    ),
    (rf"(?:last|(?P<next>next)) {COUNT} {UNIT}s(?! of\b| before\b)", _rolling),
]
FORMS = [
    (
        re.compile(rf"(?<![\w$#€£])(?<!\d[.,:])(?:{pattern})(?![\w%]|[.,:]\d\d?\d?\b)", re.ASCII),
        read,
    )
    for pattern, read in _FORMS
]
"""A form with the group `bare` is a date only after a word such as "in"."""
