"""Finds the dates in a text, with the words around each that narrow, move or join it."""

import re
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from lorebank.text import date_words as words
from lorebank.text.date_forms import FORMS, Reader, Viewpoint
from lorebank.text.date_words import COUNT, ORDINAL, UNIT, WEEKDAY
from lorebank.text.periods import Days, around, one_day, part_of, shift, weekday_from

_THIRDS = {"early": 0, "beginning": 0, "start": 0, "mid": 1, "middle": 1, "late": 2, "end": 2}
_THIRD = re.compile(
    r"\b(?:(early|mid|late)(?: in)?|(beginning|start|middle|end) of)[ -](?:the )?\Z"
)
_NTH = re.compile(
    rf"\b(?P<nth>{ORDINAL}|last|final) (?:{COUNT} )?(?:{UNIT}s?|{WEEKDAY}|half) (?:of|in) \Z"
)
_BESIDE = re.compile(rf"\b(?:{COUNT} )?(?:{UNIT}s?|{WEEKDAY}) (?P<side>before|after|prior to) \Z")
_AROUND = re.compile(r"\b(week|weekend) of (?:the )?\Z")
_ON_WEEKDAY = re.compile(rf"\b{WEEKDAY},? (?:the )?\Z")
_CUE = re.compile(
    r"(?:\b(?:in|during|since|before|after|until|till|around|throughout|as of|circa|year|month of)"
    r" (?:the )?|\A)\Z"
)
_YEAR_CUE = re.compile(r"\b(?:by|from|through) \Z")
_NOT_A_DATE = re.compile(r"'s\b|-\w| (?!was|has|does|as\b|its|his)[a-z]+[^\Wsui]s\b")
_YEAR_OF_NOUN = re.compile(
    r"(?:1[89]|20(?!00|48))\d\ds? (?!(?:word|page|mile|km|piece|dollar)\b|[a-z]+s\b)[a-z]{3}"
)
_DOES = re.compile(r" (?:[a-z]{2,}ed|said|left|came|went|got)\b")
_JOINT = re.compile(r" ?[-/] ?| (?:to|through|until|till|and) (?:the )?")
_FUTURE = re.compile(
    r"\b(?:will|shall|won't|gonna|going to|plan(?:s|ning)?|upcoming|can't wait|looking forward"
    r"|hop(?:e|ing) to|see you|let's|due|starts|opens|launches|expires|begins"
    r"|(?:is|are|it's) (?:on|in|this|set|scheduled|planned)|(?:'m|'re|am|is|are) \w+ing)\b|'ll\b"
)
_PAST = re.compile(r"\b(?:was|were|had|did|went|got|took|made|met|saw|came|\w{2,}ed)\b")
_REACH = 60  # characters of context that are read on each side of a date


class Phrase(NamedTuple):
    """The words from `start` to `end`, which mean `days`."""

    start: int
    end: int
    days: Days


class _Hit(NamedTuple):
    match: re.Match[str]
    read: Reader


def phrases(text: str, view: Viewpoint, *, statement: bool) -> Iterator[Phrase]:
    """The dates of a lower-case, single-spaced text.

    A statement may look ahead by its verbs, and date a thing in passing, as in "a 2005 film".
    """
    hits = _hits(text)
    while hits:
        hit = hits.pop(0)
        until = hits.pop(0) if hits and _is_range(text, hit, hits[0]) else None
        seen_from = view._replace(ahead=statement and _looks_ahead(text, hit.match))
        try:
            phrase = _range(text, hit, until, seen_from) if until else _phrase(text, hit, seen_from)
        except (ValueError, OverflowError):  # there is no such date
            continue
        if until or _is_cued(text, hit.match, phrase) or (statement and _dates_a_noun(text, hit)):
            yield phrase


def before(text: str, position: int) -> str:
    """The few words that lead up to a position."""
    return text[max(position - _REACH, 0) : position]


def _hits(text: str) -> list[_Hit]:
    """Of matches that overlap, the one that starts first, then the longest."""
    found = [_Hit(match, read) for pattern, read in FORMS for match in pattern.finditer(text)]
    kept: list[_Hit] = []
    for hit in sorted(found, key=lambda hit: (hit.match.start(), -hit.match.end())):
        if not kept or hit.match.start() >= kept[-1].match.end():
            kept.append(hit)
    # In "Friday, 9 June" and "the last Friday of June", the weekday is part of what follows.
    return [
        hit
        for hit, following in zip(kept, [*kept[1:], None], strict=False)
        if not (following and _qualifies(text, hit.match, following.match))
    ]


def _qualifies(text: str, first: re.Match[str], second: re.Match[str]) -> bool:
    lead = before(text, second.start())
    found = (pattern.search(lead) for pattern in (_ON_WEEKDAY, _NTH, _BESIDE))
    return any(match and second.start() - len(match[0]) < first.end() for match in found)


def _looks_ahead(text: str, match: re.Match[str]) -> bool:
    lead = re.split(r"[.!?] ", before(text, match.start()))[-1]
    rest = re.split(r"[.!?] ", text[match.start() : match.end() + _REACH])[0]
    sentence = lead + rest
    if future := _FUTURE.search(sentence):
        return not lead.endswith("since ") and not _PAST.search(lead, future.end())
    return False


def _is_cued(text: str, match: re.Match[str], phrase: Phrase) -> bool:
    """A month or a year alone may be a person or a number."""
    fields = match.groupdict()
    if fields.get("bare") is None or match[0] == text:
        return True
    if _NOT_A_DATE.match(text, match.end()) or match.start() == 0:
        return False
    lead = before(text, match.start())
    if fields.get("year"):
        cued = _CUE.search(lead) or _YEAR_CUE.search(lead)
        return bool(cued) or phrase.start < match.start()
    if lead.endswith(("before ", "after ", "since ", "until ")) and _DOES.match(text, match.end()):
        return False
    on_holiday = fields.get("holiday") and lead.endswith(("on ", "at ", "over ", "for "))
    return bool(_CUE.search(lead) or on_holiday) or phrase.start < match.start()


def _dates_a_noun(text: str, hit: _Hit) -> bool:
    article = before(text, hit.match.start()).endswith((" a ", " an ", " the "))
    return article and bool(_YEAR_OF_NOUN.match(text, hit.match.start()))


def _is_range(text: str, first: _Hit, second: _Hit) -> bool:
    joint = _JOINT.fullmatch(text, first.match.end(), second.match.start())
    if not joint:
        return False
    lead = before(text, first.match.start()).removesuffix("the ")
    if "and" in joint[0]:
        return lead.endswith(("between ", "in "))
    bare = all(hit.match.groupdict().get("bare") is not None for hit in (first, second))
    return not bare or lead.endswith(("from ", "(")) or bool(_CUE.search(lead))


def _range(text: str, first: _Hit, second: _Hit, view: Viewpoint) -> Phrase:
    """In "from March to May 2019", the start takes its year from the end."""
    start, end = _phrase(text, first, view), _phrase(text, second, view)
    opening, closing = first.match.groupdict(), second.match.groupdict()
    if opening.get("year") and closing.get("month") and not closing.get("year"):
        end = _phrase(text, second, Viewpoint(start.days.first, ahead=True))
    elif (opening.get("month") or opening.get("weekday")) and not opening.get("which"):
        start = _phrase(text, first, Viewpoint(end.days.last))
    days = Days(min(start.days.first, end.days.first), max(start.days.last, end.days.last))
    return Phrase(start.start, end.end, days)


def _phrase(text: str, hit: _Hit, view: Viewpoint) -> Phrase:
    fields = {name: value for name, value in hit.match.groupdict().items() if value is not None}
    days, lead = hit.read(fields, view), before(text, hit.match.start())
    if found := _THIRD.search(lead):
        days = part_of(days, _THIRDS[found[1] or found[2]], 3)
    elif found := _NTH.search(lead):
        days = _nth(days, found)
    elif found := _BESIDE.search(lead):
        days = _beside(days, found)
    elif (found := _AROUND.search(lead)) and days.first == days.last:
        days = around(days.first, found[1])
    return Phrase(hit.match.start() - (len(found[0]) if found else 0), hit.match.end(), days)


def _nth(days: Days, match: re.Match[str]) -> Days:
    """As in "the first week of", "the last Friday of" and "the second half of"."""
    index, unit = words.ORDINALS.get(match["nth"], 0) - 1, match["unit"]
    if match["weekday"] or unit == "weekend":
        weekday = words.WEEKDAYS[(match["weekday"] or "sat")[:3]]
        edge = days.last + timedelta(1) if index < 0 else shift(days.first, 7 * index - 1, "day")
        day = weekday_from(edge, weekday, -1 if index < 0 else 1)
        return around(day, unit or "day")
    if not unit:
        return part_of(days, 1 if index else 0, 2)
    count = words.count_of(match["count"])[1]
    first = shift(days.last + timedelta(1) if index < 0 else days.first, index * count, unit)
    return Days(first, shift(first, count, unit) - timedelta(1))


def _beside(days: Days, match: re.Match[str]) -> Days:
    """As in "the week before", "two days after" and "the Friday before"."""
    sign, unit = 1 if match["side"] == "after" else -1, match["unit"]
    edge = days.last if sign > 0 else days.first
    if match["weekday"]:
        return one_day(weekday_from(edge, words.WEEKDAYS[match["weekday"][:3]], sign))
    if unit == "weekend":
        return around(weekday_from(edge, 5 if sign > 0 else 6, sign), unit)
    least, most = words.count_of(match["count"])
    slack = 3 if match["count"] and unit not in ("day", "night") else 0
    near = shift(shift(edge, sign * (least - 1), unit), sign, "day")
    return Days(*sorted((near, shift(shift(edge, sign * most, unit), sign * slack, "day"))))
