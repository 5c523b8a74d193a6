"""Decide which of the LLM's claims are facts. Nothing here touches a model or the database."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from lorebank.retain.prompt import Claim, Excerpt
from lorebank.store.ids import new_id
from lorebank.store.reading import local
from lorebank.store.sql import Record
from lorebank.text.dates import Period, event_period
from lorebank.text.names import Name
from lorebank.text.quotes import find_quote
from lorebank.text.terms import terms

MAX_FACT_LENGTH = 2000
MAX_NAMES = 16
MAX_CAUSES = 4
_IMPORTANCE = {"low": 0.5, "normal": 1.0, "high": 2.0}


@dataclass
class Fact:
    id: str
    text: str
    type: str
    quote: Excerpt
    period: Period | None
    names: list[Name]
    importance: float
    drew_on: list[Record]
    """The other passages that some of its words came from."""
    cause_ids: list[str] = field(default_factory=list)


def check(
    claims: Sequence[Claim], earlier: Sequence[Excerpt], excerpts: Sequence[Excerpt]
) -> list[Fact]:
    """Keep the claims whose quotation is in the source, and that say something that it says."""
    shown = [(each.passage, _words(each.passage)) for each in (*earlier, *excerpts)]
    facts = {}
    for number, claim in enumerate(claims, 1):
        quote = _locate(claim, excerpts)
        if quote and (fact := _fact(claim, quote, shown)):
            facts[number] = fact
    for number, fact in facts.items():
        causes = dict.fromkeys(
            n for n in claims[number - 1].caused_by if n in facts and n != number
        )
        fact.cause_ids = [facts[n].id for n in causes][:MAX_CAUSES]
    return list(facts.values())


def _locate(claim: Claim, excerpts: Sequence[Excerpt]) -> Excerpt | None:
    """The quotation decides whose words they are; the LLM's number says where to look first."""
    named = excerpts[claim.passage - 1 : claim.passage] if claim.passage > 0 else []
    for excerpt in (*named, *excerpts):
        if span := find_quote(claim.quote, excerpt.text):
            return Excerpt(excerpt.passage, excerpt.start + span[0], excerpt.start + span[1])
    return None


def _fact(claim: Claim, quote: Excerpt, shown: list[tuple[Record, set[str]]]) -> Fact | None:
    text, passage = _untranslated(claim.text.strip(), quote.text), quote.passage
    said, own = set(terms(text)), _words(passage)
    seen = own.union(*(words for _, words in shown))
    if len(text) > MAX_FACT_LENGTH or not said & seen:
        return None
    names = [Name(e.name, e.type) for e in claim.entities if set(terms(e.name)) <= seen | said]
    names = [name for name in names if len(name.text) <= 200][:MAX_NAMES]
    borrowed = said.union(*(terms(name.text) for name in names)) - own
    importance = passage.given.get("importance", _IMPORTANCE[claim.importance])
    sources = _sources(borrowed, passage, shown)
    return Fact(new_id(), text, claim.type, quote, _when(claim, quote), names, importance, sources)


def _untranslated(text: str, quote: str) -> str:
    """A fact that was put into another script gives way to the source's own words."""
    scripts = _scripts(quote).most_common(1)
    return quote if text and scripts and scripts[0][0] not in _scripts(text) else text


def _scripts(text: str) -> Counter[str]:
    return Counter(unicodedata.name(c, "").partition(" ")[0] for c in text if c.isalpha())


def _words(passage: Record) -> set[str]:
    return set(terms(f"{passage.speaker or ''} {passage.context or ''} {passage.text}"))


def _sources(
    borrowed: set[str], passage: Record, shown: list[tuple[Record, set[str]]]
) -> list[Record]:
    """For each word that is not the passage's own, the nearest passage that has it."""
    place = next(n for n, (row, _) in enumerate(shown) if row.id == passage.id)
    sources = []
    for _, (row, words) in sorted(enumerate(shown), key=lambda pair: abs(pair[0] - place)):
        if borrowed & words:
            sources.append(row)
            borrowed = borrowed - words
    return sources


def _when(claim: Claim, quote: Excerpt) -> Period | None:
    """The source's words, reckoned by code, go before a date that the LLM has worked out."""
    passage = quote.passage
    said_at = local(passage.said_at, passage.utc_offset)
    claimed = event_period(claim.when, said_at) if claim.when else None
    if claimed and find_quote(claim.when or "", passage.text):
        return claimed
    return event_period(quote.text, said_at) or claimed
