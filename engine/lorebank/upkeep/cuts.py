"""Cut words out of a passage, and find where its other quotations then stand."""

from collections.abc import Collection

from lorebank.text.quotes import cut, find_quote
from lorebank.text.turns import after_label, speaker_of
from lorebank.upkeep.naming import Span


def without(text: str, spans: Collection[Span]) -> str:
    """What is left of a passage, or "". A turn keeps its speaker's label."""
    return cut(text, _past_label(text, spans))


def moved(quote: Span, text: str, spans: Collection[Span]) -> Span | None:
    """A quotation's place in `without(text, spans)`; None if the cut takes any of it."""
    spans = _past_label(text, spans)
    if any(max(quote[0], start) < min(quote[1], end) for start, end in spans):
        return None
    # Mending a cut changes only spacing and punctuation, so the letters before it can be counted.
    gone = {place for start, end in spans for place in range(start, end)}
    before = sum(text[place].isalnum() for place in range(quote[0]) if place not in gone)
    rest = cut(text, spans)
    letters = [place for place, character in enumerate(rest) if character.isalnum()]
    offset = letters[before - 1] + 1 if 0 < before <= len(letters) else 0
    found = find_quote(text[slice(*quote)], rest[offset:])
    return found and (offset + found[0], offset + found[1])


def in_echo(spans: Collection[Span], text: str, echo: str) -> list[Span]:
    """The same words in a passage that repeats this one but for case and spacing."""
    ours, theirs = ([n for n, mark in enumerate(t) if not mark.isspace()] for t in (text, echo))
    if len(ours) != len(theirs):
        return [(0, len(echo))]
    places = dict(zip(ours, theirs, strict=True))
    inside = ([places[n] for n in range(*span) if n in places] for span in spans)
    return [(each[0], each[-1] + 1) for each in inside if each]


def _past_label(text: str, spans: Collection[Span]) -> list[Span]:
    said = len(text) - len(after_label(text)) if speaker_of(text) else 0
    return [(max(start, said), end) for start, end in spans if end > said]
