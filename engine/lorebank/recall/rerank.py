"""Have the cross-encoder read a short list, and mix its verdict with the fused score."""

import math
import time
from collections.abc import Sequence

from lorebank.models.reranker import Reranker
from lorebank.recall.budgets import Effort
from lorebank.recall.fuse import points
from lorebank.recall.pool import Candidate
from lorebank.recall.query import Query
from lorebank.recall.shortlist import Finalist
from lorebank.recall.weights import RERANKING
from lorebank.text.tokens import estimate_tokens, shorten

PAIR_TOKENS = 384  # room for a whole passage
_LEAD_IN_TOKENS = 32


def rerank(
    reranker: Reranker, query: Query, ranked: list[Finalist], effort: Effort, timeout: float
) -> list[Finalist] | None:
    """The new order, or None if the deadline passed.

    The fused score keeps its share, because a memory a hop away need not resemble the query.
    """
    texts = _affordable(query, ranked[: effort.reranked], effort.rerank_tokens)
    deadline = time.monotonic() + timeout * effort.patience
    logits = reranker.score(query.text, texts, max_tokens=PAIR_TOKENS, deadline=deadline)
    if logits is None:
        return None
    read = ranked[: len(texts)]
    for finalist, logit in zip(read, logits, strict=True):
        candidate, match = finalist.candidate, points(finalist.candidate, "similarity", "keyword")
        candidate.reranker = logit
        candidate.final += RERANKING["logit"] * logit + RERANKING["match"] * match
    for finalist in read:
        _stay_behind(finalist.candidate)
    return sorted(read, key=lambda finalist: -finalist.candidate.final) + ranked[len(texts) :]


def _stay_behind(candidate: Candidate) -> None:
    """Only the cross-encoder's own preference takes a memory past the hit that it borrowed from."""
    source = candidate.behind
    if source and source.reranker is not None and (candidate.reranker or 0) <= source.reranker:
        candidate.final = min(candidate.final, math.nextafter(source.final, -math.inf))


def _affordable(query: Query, ranked: Sequence[Finalist], tokens: int) -> list[str]:
    texts, asked = [], estimate_tokens(query.text)
    for finalist in ranked:
        texts.append(_as_read(finalist))
        tokens -= min(asked + estimate_tokens(texts[-1]), PAIR_TOKENS)
        if tokens <= 0:
            break
    return texts


def _as_read(finalist: Finalist) -> str:
    """A reply is read after the question that it replies to. A fact stands alone."""
    if not finalist.lead_in or finalist.candidate.source_id:
        return finalist.text
    ending = shorten(finalist.lead_in[::-1], _LEAD_IN_TOKENS)[::-1]
    return f"{ending} {finalist.text}"
