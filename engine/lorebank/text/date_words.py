"""The English words that dates are made of, as patterns over lower-case text and as values."""

from lorebank.text.periods import DAYS_IN, MONTHS_IN

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
MONTH_NUMBERS = {name[:3]: number for number, name in enumerate(_MONTHS, 1)}
WEEKDAYS = {"mon": 0, "tue": 1, "wed": 2, "thu": 3, "fri": 4, "sat": 5, "sun": 6}
SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
"""The first month of each, in the northern hemisphere."""
HOLIDAYS = {
    "new year's eve": (12, 31),
    "new year's day": (1, 1),
    "valentine's day": (2, 14),
    "halloween": (10, 31),
    "christmas eve": (12, 24),
    "christmas": (12, 25),
}
ORDINALS = {
    "first": 1,
    "second": 2,
    "third": 3,
    "fourth": 4,
    "1st": 1,
    "2nd": 2,
    "3rd": 3,
    "4th": 4,
}
_NUMBERS = (
    *("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven"),
    *("twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"),
)
_COUNTS = {word: (number, number) for number, word in enumerate(_NUMBERS, 1)} | {
    "twenty": (20, 20),
    "thirty": (30, 30),
    "forty": (40, 40),
    "fifty": (50, 50),
    "a couple of": (2, 3),
    "a couple": (2, 3),
    "couple of": (2, 3),
    "couple": (2, 3),
    "a few": (2, 5),
    "few": (2, 5),
    "several": (3, 7),
    "an": (1, 1),
    "a": (1, 1),
}

FULL_MONTH = "|".join(_MONTHS)
MONTH = rf"(?P<month>{FULL_MONTH}|sept|{'|'.join(MONTH_NUMBERS)})\b\.?"
DAY = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?"
YEAR = r"(?P<year>[12]\d{3})"
WEEKDAY = r"(?P<weekday>(?:mon|tues|wednes|thurs|fri|satur|sun)day)"
SEASON = rf"(?P<season>{'|'.join(SEASONS)})"
ORDINAL = "|".join(ORDINALS)
UNIT = rf"(?P<unit>{'|'.join(sorted(DAYS_IN | MONTHS_IN, reverse=True))})"
COUNT = rf"(?P<count>\d{{1,4}}|(?:twenty|thirty|forty|fifty)[- ][a-z]{{3,5}}|{'|'.join(_COUNTS)})"
WHICH = r"(?P<which>this past|this coming|last|next|this)"


def count_of(words: str | None) -> tuple[int, int]:
    """The least and the most that a COUNT means; one if there is none."""
    words = words or "one"
    if words.isdigit():
        return int(words), int(words)
    if words in _COUNTS:
        return _COUNTS[words]
    tens, ones = words.replace("-", " ").split()
    total = _COUNTS[tens][0] + _NUMBERS.index(ones) + 1
    return total, total


def direction_of(which: str) -> int:
    """Whether a WHICH looks back (-1), ahead (1) or neither."""
    return {"last": -1, "this past": -1, "next": 1, "this coming": 1}.get(which, 0)
