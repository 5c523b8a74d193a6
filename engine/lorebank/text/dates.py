"""The time that a question asks about, and the time that a statement tells of."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from lorebank.text.date_forms import Viewpoint
from lorebank.text.date_phrases import before, phrases
from lorebank.text.periods import Days

# A year's margin at each end keeps every conversion between zones in range.
_ALL_TIME = Days(date(2, 1, 1), date(9998, 12, 31))
_LONGEST_TEXT = 4000
_MAY_AS_VERB = re.compile(r"(?<!\bin )\bmay(?= (?!and\b|to\b|of\b|last\b|this\b|the \d)[A-Za-z])")
_PLAIN = str.maketrans("’–—", "'--")
_OPEN_END = re.compile(r"\b(since|before|prior to|after|until|till|up to) (?:the )?\Z")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.,]*(?:Z|[+-][\d:]+)?", re.ASCII)
_ASKS_WHEN = re.compile(
    r"(?:\A|[.?!,:;] |\b(?:and|since|until|know|remember|recall|me|us) )when\b"
    r"(?! (?:i|we|you|he|she|they|it|the|a|my|our)\b[^?,]*,)"
    r"|\bwhen(?:'s| (?:did|does|do|is|was|were|will|has|have|are)\b|\?)"
    r"|\b(?:what|which) (?:year|month|week|weekend|day|weekday|date|time|season|decade)s?\b"
    r"|\bwhat(?:'s| is| was) the (?:date|year|day|time)\b"
    r"|\bhow (?:long|many (?:days|weeks|months|years)) (?:ago|since)\b|什么时候|何时|いつ"
)


@dataclass(frozen=True)
class Period:
    """From `start` to `end`, both included."""

    start: datetime
    end: datetime


def query_window(query: str, now: datetime) -> Period | None:
    """The period that a question asks about, if it names one."""
    text, today = _plain(query), now.date()
    found = [p for p in phrases(text, Viewpoint(today), statement=False) if _in_range(p.days)]
    if not found:
        return None
    windows = [_open_ended(p.days, before(text, p.start), today) for p in found]
    shared = Days(max(days.first for days in windows), min(days.last for days in windows))
    whole = Days(min(days.first for days in windows), max(days.last for days in windows))
    return _period(shared if shared.first <= shared.last else whole, now)


def event_period(text: str, said_at: datetime) -> Period | None:
    """When the thing told happened: the first date in it, or a later one that narrows that."""
    if exact := _iso_period(text.strip(), said_at):
        return exact
    chosen = None
    for _, _, days in phrases(_plain(text), Viewpoint(said_at.date()), statement=True):
        narrows = chosen is None or chosen.first <= days.first <= days.last <= chosen.last
        if narrows and _in_range(days):
            chosen = days
    return chosen and _period(chosen, said_at)


def asks_when(query: str) -> bool:
    """Whether the answer to a question is a time."""
    return _ASKS_WHEN.search(_plain(query)) is not None


def _plain(text: str) -> str:
    if len(text) > _LONGEST_TEXT:
        text = f"{text[: _LONGEST_TEXT // 2]} … {text[-_LONGEST_TEXT // 2 :]}"
    return _MAY_AS_VERB.sub("might", " ".join(text.split())).translate(_PLAIN).lower()


def _open_ended(days: Days, lead: str, today: date) -> Days:
    match = _OPEN_END.search(lead)
    match match and match[1]:
        case "since":
            return Days(days.first, max(today, days.last))
        case "after":
            return Days(days.last + timedelta(1), _ALL_TIME.last)
        case "before" | "prior to":
            return Days(_ALL_TIME.first, days.first - timedelta(1))
        case "until" | "till" | "up to":
            return Days(_ALL_TIME.first, days.last)
    return days


def _in_range(days: Days) -> bool:
    return _ALL_TIME.first <= days.first <= days.last <= _ALL_TIME.last


def _period(days: Days, reference: datetime) -> Period | None:
    zone = reference.tzinfo or UTC
    start = datetime.combine(days.first, time.min, zone)
    return Period(start, datetime.combine(days.last, time.max, zone)) if _in_range(days) else None


def _iso_period(text: str, reference: datetime) -> Period | None:
    """A text that is nothing but an ISO time, or two with a slash between them."""
    parts = text.split("/", 1)
    if len(text) > 80 or not all(_ISO_TIME.fullmatch(part) for part in parts):
        return None
    try:
        read = [datetime.fromisoformat(part) for part in parts]
    except ValueError:
        return None
    if not all(_in_range(Days(moment.date(), moment.date())) for moment in read):
        return None
    moments = [moment.replace(tzinfo=moment.tzinfo or reference.tzinfo or UTC) for moment in read]
    return Period(min(moments), max(moments))
