"""Turn what the strategies say of each candidate into one score. Pure functions."""

import math
from collections import defaultdict
from collections.abc import Sequence

from lorebank.recall.pool import Candidate
from lorebank.recall.query import Query
from lorebank.recall.temporal import nearness
from lorebank.recall.weights import FUSION, KEYWORD_SHARE
from lorebank.text.dates import Period

Slot = tuple[int | None, int | None]
"""A place in a thread: one passage, and its facts."""


def match(similarity: float, keyword: float) -> float:
    """How well a memory's own text meets the query."""
    return similarity + KEYWORD_SHARE * keyword


class _Threads:
    """The candidates by their place in their thread."""

    def __init__(self, candidates: Sequence[Candidate]) -> None:
        self.passages = {(c.thread, c.position): c for c in candidates if not c.source_id}
        self.best: dict[Slot, float] = defaultdict(float)
        self.best_of_day: dict[object, float] = defaultdict(float)
        for candidate in candidates:
            slot, own = (candidate.thread, candidate.position), _match(candidate)
            self.best[slot] = max(self.best[slot], own)
            day = (candidate.thread, candidate.said_at.date())
            self.best_of_day[day] = max(self.best_of_day[day], own)

    def beside(self, candidate: Candidate, step: int) -> Candidate | None:
        """The passage just before or after, if the two are read together."""
        if candidate.position is None:
            return None
        other = self.passages.get((candidate.thread, candidate.position + step))
        if not other:
            return None
        linked = other.follows(candidate) if step > 0 else candidate.follows(other)
        return other if linked else None

    def match_at(self, passage: Candidate | None) -> float:
        return self.best[passage.thread, passage.position] if passage else 0


def _match(candidate: Candidate) -> float:
    return match(candidate.similarity, candidate.keyword)


def fuse(candidates: Sequence[Candidate], listed: set[str], query: Query) -> list[Candidate]:
    """Set the signals of one bank's candidates, and rank those that have a claim to be results."""
    threads = _Threads(candidates)
    for candidate in candidates:
        candidate.before = threads.beside(candidate, -1)
        candidate.signals = {
            "similarity": candidate.similarity,
            "keyword": candidate.keyword,
            **_context(candidate, threads),
            **_graph(candidate),
            **_time(candidate, query),
            "length": math.log(min(candidate.length, 40) + 1),
            "asks": candidate.asks,
        }
        _add_up(candidate)
    ids = {candidate.id for candidate in candidates}
    ranked = []
    for candidate in sorted(candidates, key=lambda c: (c.fused, c.said_at, c.id), reverse=True):
        if candidate.echo_of in ids:
            candidate.outcome = f"says the same as {candidate.echo_of}"
        elif candidate.id in listed or candidate.before or threads.beside(candidate, 1):
            ranked.append(candidate)
    return ranked


def reconsider(candidate: Candidate, similarity: float, terms_kept: float) -> None:
    """Score a passage by what is left of it."""
    candidate.coverage *= terms_kept
    candidate.signals["keyword"] = candidate.keyword = candidate.keyword * terms_kept
    candidate.signals["similarity"] = candidate.similarity = similarity
    _add_up(candidate)


def _add_up(candidate: Candidate) -> None:
    fused = sum(FUSION[name] * value for name, value in candidate.signals.items())
    candidate.fused = candidate.final = fused


def _context(candidate: Candidate, threads: _Threads) -> dict[str, float]:
    own = _match(candidate)
    before, after = candidate.before, threads.beside(candidate, 1)
    lift = max(0, threads.match_at(before) - own)
    day = threads.best_of_day[candidate.thread, candidate.said_at.date()]
    return {
        "before": lift,
        "asked": lift if before and before.asks else 0,
        "after": max(0, threads.match_at(after) - own),
        "conversation": day - own if candidate.spoken or before or after else 0,
    }


def _graph(candidate: Candidate) -> dict[str, float]:
    link = candidate.link
    hop = link.strength if link and link.source_id else 0
    return {
        "subject": bool(candidate.subject_named),
        "naming": candidate.naming or 0,
        "hop": hop,
        "hop_to_subject": hop if link and link.to_subject else 0,
    }


def _time(candidate: Candidate, query: Query) -> dict[str, float]:
    start, end = candidate.occurred_start, candidate.occurred_end
    occurred = Period(start, end) if start and end else None
    return {
        "window": nearness(query.window, candidate.said_at, occurred) if query.window else 0,
        "dated": query.asks_when and occurred is not None,
    }
