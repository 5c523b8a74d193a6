"""Turn what the strategies say of each candidate into one score. Pure functions."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, reduce
from operator import or_

from lorebank.recall.gather import Gathered
from lorebank.recall.pool import REACH, Candidate
from lorebank.recall.query import Query
from lorebank.recall.temporal import nearness
from lorebank.recall.weights import FUSION
from lorebank.text.dates import Period

_BY_HOP = ("hop", "terms_on_path")
_BY_CONTEXT = ("neighbours", "terms_nearby", "conversation")
_FULL_LENGTH = 20  # terms; a shorter text is less likely to hold an answer


class _Slot:
    """A place in a thread: one passage with its facts, and the best that they match."""

    __slots__ = ("after", "around", "before", "best", "passage", "terms")

    def __init__(self, passage: Candidate) -> None:
        self.passage, self.best, self.terms = passage, passage, 0
        self.before: _Slot | None = None
        self.after: _Slot | None = None
        self.around: list[_Slot] = []

    def look_around(self) -> None:
        before, after = self.before, self.after
        for _ in range(REACH):
            self.around += [near for near in (before, after) if near]
            before, after = before and before.before, after and after.after


class _Context:
    """What each candidate's surroundings add to it."""

    def __init__(self, gathered: Gathered) -> None:
        self.share = cache(gathered.keywords.share)
        self.by_id = {candidate.id: candidate for candidate in gathered.candidates}
        self._slots: dict[object, _Slot] = {}
        self._best_of_day: dict[object, float] = defaultdict(float)
        for candidate in sorted(gathered.candidates, key=lambda c: c.source_id is not None):
            slot = self._slots.setdefault(_place(candidate), _Slot(candidate))
            slot.terms |= candidate.terms
            if candidate.match > slot.best.match:
                slot.best = candidate
            day = _day(candidate)
            self._best_of_day[day] = max(self._best_of_day[day], candidate.match)
        for slot in self._slots.values():
            self._join(slot)
        for slot in self._slots.values():
            slot.look_around()

    def _join(self, slot: _Slot) -> None:
        passage = slot.passage
        before = passage.position and self._slots.get((passage.thread, passage.position - 1))
        if before and passage.follows(before.passage):
            slot.before, before.after = before, slot

    def slot(self, candidate: Candidate) -> _Slot:
        return self._slots[_place(candidate)]

    def source_of(self, candidate: Candidate) -> Candidate | None:
        link = candidate.link
        return self.by_id.get(link.source_id) if link and link.source_id else None

    def signals(self, candidate: Candidate) -> dict[str, float]:
        """What the surroundings have and the candidate lacks, so a lone text loses nothing."""
        slot, own = self.slot(candidate), candidate.match
        before = max(0, slot.before.best.match - own) if slot.before else 0
        after = max(0, slot.after.best.match - own) if slot.after else 0
        conversing = candidate.spoken or slot.before or slot.after
        nearby = reduce(or_, (near.terms for near in slot.around), slot.terms)
        return {
            "neighbours": before + after,
            "question_before": before if slot.before and slot.before.passage.asks else 0,
            "terms_nearby": self.share(nearby & ~candidate.terms),
            "conversation": self._best_of_day[_day(candidate)] - own if conversing else 0,
        }


def _place(candidate: Candidate) -> object:
    return candidate.id if candidate.position is None else (candidate.thread, candidate.position)


def _day(candidate: Candidate) -> object:
    return candidate.thread, candidate.said_at.date()


def fuse(gathered: Gathered, query: Query) -> list[Candidate]:
    """Set the signals of one bank's candidates, and rank those that have a claim to be results."""
    context, listed = _Context(gathered), gathered.listed
    ranked = []
    for candidate in gathered.candidates:
        slot = context.slot(candidate)
        candidate.before = slot.before.passage if slot.before else None
        candidate.signals = {
            "similarity": candidate.similarity,
            "keyword": candidate.keyword,
            **context.signals(candidate),
            **_graph(candidate, context),
            **_time(candidate, query),
            "length": math.log(min(candidate.length, _FULL_LENGTH) + 1),
            "asks": candidate.asks,
        }
        _add_up(candidate)
    for candidate in gathered.candidates:
        slot = context.slot(candidate)
        if source := context.source_of(candidate):
            _keep_behind(candidate, source, _BY_HOP)
        if slot.around and not (candidate.terms or candidate.signals["question_before"]):
            nearby = max((near.best for near in slot.around), key=lambda best: best.fused)
            _keep_behind(candidate, nearby, _BY_CONTEXT)
        if candidate.echo_of in context.by_id:
            candidate.outcome = f"says the same as {candidate.echo_of}"
        elif candidate.id in listed or slot.before or slot.after:
            ranked.append(candidate)
        else:
            candidate.outcome = "no strategy found it, and it only lies beside a hit"
    return sorted(ranked, key=lambda c: (c.final, c.said_at, c.id), reverse=True)


def reconsider(candidate: Candidate, terms_kept: float, similarity: float, affinity: float) -> None:
    """Score a passage by what is left of it."""
    candidate.coverage *= terms_kept
    candidate.signals["keyword"] = candidate.keyword = candidate.keyword * terms_kept
    candidate.signals["similarity"] = candidate.similarity = similarity
    candidate.affinity = affinity
    _add_up(candidate)


def points(candidate: Candidate, *signals: str) -> float:
    return sum(FUSION[name] * candidate.signals[name] for name in signals)


def _keep_behind(candidate: Candidate, source: Candidate, borrowed: Sequence[str]) -> None:
    """What a memory borrows from a better one may bring it up to that one, but not past it."""
    unaided, source_unaided = (c.fused - points(c, *borrowed) for c in (candidate, source))
    if unaided < source_unaided:
        candidate.behind = source
        candidate.final = min(candidate.final, (unaided + 99 * source.fused) / 100)


def _add_up(candidate: Candidate) -> None:
    fused = sum([FUSION[name] * value for name, value in candidate.signals.items() if value])
    candidate.fused = candidate.final = fused


def _graph(candidate: Candidate, context: _Context) -> dict[str, float]:
    link, source = candidate.link, context.source_of(candidate)
    hop = link.strength if link else 0
    return {
        "subject_named": bool(candidate.subject_named),
        "hop": hop,
        "terms_on_path": hop * context.share(source.terms ^ candidate.terms) if source else 0,
    }


def _time(candidate: Candidate, query: Query) -> dict[str, float]:
    start, end = candidate.occurred_start, candidate.occurred_end
    occurred = Period(start, end) if query.window and start and end else None
    return {
        "in_window": nearness(query.window, candidate.said_at, occurred) if query.window else 0,
        "dated": start is not None,
        "gives_date": query.asks_when and start is not None,
    }
