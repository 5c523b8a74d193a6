"""Give each finalist a score that means the same for every query, then weigh age and importance."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from lorebank.recall.pool import Candidate
from lorebank.recall.query import Query
from lorebank.recall.shortlist import Finalist
from lorebank.recall.weights import RELEVANCE, RERANKED_RELEVANCE

ANSWER = 0.5
_NO_MATCH = -11.5  # the logit below which an MS MARCO cross-encoder tells nothing apart
_IN_WINDOW = 1.0  # log odds; a date in the query is seldom in the text
_ALL_TERMS = 0.55  # the least score of a text with every term of the query, however long it is
_OF_PERIOD = 0.7  # the score of whatever happened then, if that is all that is asked
_BY_HOP = 0.5  # the most that a memory takes of the relevance of the one that led to it

# What one half-life of age costs an answer, and a doubling of importance gains it, in rank points.
_AGE = 2.0
_IMPORTANCE = 1.5


def sigmoid(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)


def evidence(candidate: Candidate) -> dict[str, float]:
    """What says that the text answers, whatever else the bank holds."""
    asked = candidate.signals["terms_nearby"] if candidate.signals["question_before"] else 0
    found = {"base": 1, "affinity": candidate.affinity, "coverage": candidate.coverage + asked}
    if candidate.reranker is not None:
        found["verdict"] = math.log1p(max(0, candidate.reranker - _NO_MATCH))
    return found


def relevance(candidate: Candidate) -> float:
    weights = RELEVANCE if candidate.reranker is None else RERANKED_RELEVANCE
    found = evidence(candidate)
    odds = sum(weight * found[name] for name, weight in weights.items())
    likely = sigmoid(odds + _IN_WINDOW * candidate.signals["in_window"])
    return max(likely, _ALL_TERMS * candidate.coverage**4)


def score(
    ranked: Sequence[Finalist], query: Query, now: datetime, half_lives: Mapping[str, float | None]
) -> list[Finalist]:
    """Set the scores, and return the finalists in their last order, in which scores never rise."""
    own = {finalist.candidate.id: relevance(finalist.candidate) for finalist in ranked}
    read = [own[f.candidate.id] for f in ranked if f.candidate.reranker is not None]
    for finalist in ranked:
        candidate, link = finalist.candidate, finalist.candidate.link
        led = _BY_HOP * link.strength * own.get(link.source_id or "", 0) if link else 0
        candidate.score = max(own[candidate.id], led)
        if read and candidate.reranker is None:  # it ranks behind all that the reranker has read
            candidate.score = min(candidate.score, read[-1])
        if query.only_period:
            candidate.score = max(candidate.score, _OF_PERIOD * candidate.signals["in_window"])
    ordered = _weighed(ranked, now, half_lives)
    floor = 0.0
    for finalist in reversed(ordered):
        floor = finalist.candidate.score = max(floor, finalist.candidate.score)
    return ordered


def _weighed(
    ranked: Sequence[Finalist], now: datetime, half_lives: Mapping[str, float | None]
) -> list[Finalist]:
    """Only answers gain from age and importance. Whatever ranks among them fares as the worst."""
    gains = {
        finalist: _gain(finalist.candidate, now, half_lives[finalist.candidate.bank_id])
        for finalist in ranked
        if finalist.candidate.score >= ANSWER
    }
    worst, best = min(gains.values(), default=0), max(gains.values(), default=0)
    if worst == best:
        return list(ranked)
    for finalist, gain in gains.items():
        margin = finalist.candidate.score - ANSWER
        finalist.candidate.score = ANSWER + margin / (1 + (best - gain) / _AGE)
    count = max(place for place, finalist in enumerate(ranked, 1) if finalist in gains)
    # `final` may rise down the list where the reranked end and the rest begin.
    finals, ceiling = {}, math.inf
    for finalist in ranked[:count]:
        ceiling = finals[finalist] = min(ceiling, finalist.candidate.final)
    head = sorted(finals, key=lambda finalist: -(finals[finalist] + gains.get(finalist, worst)))
    return [*head, *ranked[count:]]


def _gain(candidate: Candidate, now: datetime, half_life_days: float | None) -> float:
    gain = _IMPORTANCE * math.log2(candidate.importance)
    if not half_life_days:
        return gain
    age_days = max(now - candidate.said_at, timedelta()) / timedelta(days=1)
    return gain - _AGE * age_days / half_life_days
