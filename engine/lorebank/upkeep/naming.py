"""Find where a text names something, with no model."""

from collections.abc import Iterable

import regex

from lorebank.text.english import STOP_WORDS
from lorebank.text.folding import SPACED_LETTER, UNSPACED_LETTER, WORD, fold
from lorebank.text.names import name_key
from lorebank.text.sentences import sentence_spans

Span = tuple[int, int]

_UNIT = regex.compile(rf"{UNSPACED_LETTER}\p{{M}}*+|{WORD}(?:\+\+|\#)?", regex.V1)
_SPACED = regex.compile(SPACED_LETTER, regex.V1)
_NOTHING = "(?!)"


class Names:
    """Matches whole names, whatever their case, accents and inner punctuation."""

    def __init__(self, names: Iterable[str]) -> None:
        self.spellings = sorted(set(names))
        self.keys = {name_key(name) for name in self.spellings}
        forms = {form for name in self.spellings for form in _forms(name)}
        longest_first = sorted(forms, key=len, reverse=True)
        self._pattern = regex.compile("|".join(longest_first) or _NOTHING, regex.V1)

    def within(self, text: str) -> bool:
        return self._pattern.search(fold(text)) is not None

    def removed_from(self, text: str) -> str:
        return self._pattern.sub("\n", fold(text))

    def sentences(self, text: str) -> list[Span]:
        return [(start, end) for start, end in sentence_spans(text) if self.within(text[start:end])]


def _forms(name: str) -> list[str]:
    """A name that is also a common word, such as "Will", counts only as it is written."""
    key = name_key(name)
    if key in STOP_WORDS or len(key) == 1:
        return [_whole(fold(name))]
    return [f"(?i:{_whole(spelling)})" for spelling in (fold(name), key)]


def _whole(name: str) -> str:
    units: list[str] = _UNIT.findall(name)
    if not units:
        return _NOTHING
    before = rf"(?<!{SPACED_LETTER})" if _SPACED.match(units[0]) else ""
    after = rf"(?!{SPACED_LETTER}|\+\+|\#)" if _SPACED.match(units[-1]) else ""
    return before + r"[\W_]{0,3}".join(map(regex.escape, units)) + after
