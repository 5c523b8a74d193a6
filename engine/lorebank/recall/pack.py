"""Choose the results: no floor missed, nothing said twice, and all within the token budget."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from lorebank.recall.pool import Candidate
from lorebank.recall.scoring import sigmoid
from lorebank.recall.shortlist import Finalist
from lorebank.text.quotes import cut
from lorebank.text.terms import terms
from lorebank.text.tokens import estimate_tokens
from lorebank.types.recall import RecallRequest, Scores

LINE_TOKENS = 10  # what a result's date and bullet cost in a prompt

_BULLET = re.compile(r"[-*•] ")


def scores_of(candidate: Candidate) -> Scores:
    return Scores(
        final=round(candidate.score, 4),
        semantic=candidate.cosine and round(candidate.cosine, 4),
        keyword=round(candidate.bm25, 4) or None,
        reranker=None if candidate.reranker is None else round(sigmoid(candidate.reranker), 4),
    )


def pack(ranked: Sequence[Finalist], request: RecallRequest, limit: int) -> list[Finalist]:
    """Sets each finalist's outcome. One that does not fit is skipped, and a shorter may follow."""
    chosen = _Chosen()
    room = request.max_tokens
    floors = request.min_scores.model_dump(exclude_none=True)
    for finalist in _spent_passages_last(_facts_first(ranked), chosen, request.query):
        if len(chosen.finalists) == limit:
            break
        candidate, cost = finalist.candidate, estimate_tokens(finalist.text) + LINE_TOKENS
        if candidate.score < request.min_score or (floors and _misses(candidate, floors)):
            candidate.outcome = "scored below the minimum"
        elif twin := chosen.twin_of(finalist):
            candidate.outcome = f"says the same as {twin.candidate.id}"
        elif cost > room:
            candidate.outcome = "did not fit max_tokens"
        else:
            candidate.outcome = "returned"
            chosen.add(finalist)
            room -= cost
    return chosen.finalists


def _spent_passages_last(
    ranked: Iterable[Finalist], chosen: "_Chosen", query: str
) -> Iterator[Finalist]:
    """Once its facts have said all that it has of the query, a passage waits behind the rest."""
    spent = []
    for finalist in ranked:
        facts = chosen.facts.get(finalist.candidate.id)
        if facts and _unsaid(finalist, facts).isdisjoint(terms(query)):
            spent.append(finalist)
        else:
            yield finalist
    for finalist in spent:
        finalist.candidate.score = min(
            finalist.candidate.score, chosen.finalists[-1].candidate.score
        )
        yield finalist


def _misses(candidate: Candidate, floors: dict[str, float]) -> bool:
    scores = scores_of(candidate).model_dump(exclude_none=True)
    return any(scores.get(name, floor) < floor for name, floor in floors.items())


def _facts_first(ranked: Sequence[Finalist]) -> Iterator[Finalist]:
    """A fact that says all that its passage says takes the passage's place, if that is higher."""
    waiting: dict[str | None, list[Finalist]] = defaultdict(list)
    for finalist in ranked:
        waiting[finalist.candidate.source_id].append(finalist)
    moved: set[Finalist] = set()
    for finalist in ranked:
        facts = (fact for fact in waiting.get(finalist.candidate.id, ()) if fact not in moved)
        if fact := next((fact for fact in facts if not _unsaid(finalist, [fact])), None):
            fact.candidate.score = finalist.candidate.score
            moved.add(fact)
            yield fact
        if finalist not in moved:
            moved.add(finalist)
            yield finalist


def _unsaid(passage: Finalist, facts: Sequence[Finalist]) -> set[str]:
    """The terms of the passage that are in none of these facts, nor in their quotations."""
    spans = [span for fact in facts if (span := fact.loaded.quote_span)]
    rest = cut(passage.loaded.memory.text, [*spans, *passage.loaded.outdated])
    said = " ".join([passage.loaded.memory.speaker or "", *(fact.text for fact in facts)])
    return set(terms(rest)) - set(terms(said))


class _Chosen:
    def __init__(self) -> None:
        self.finalists: list[Finalist] = []
        self._by_id: dict[str | None, Finalist] = {}
        self._by_wording: dict[object, Finalist] = {}
        self.facts: dict[str | None, list[Finalist]] = defaultdict(list)

    def add(self, finalist: Finalist) -> None:
        self.finalists.append(finalist)
        self._by_id[finalist.candidate.id] = self._by_wording[_wording(finalist)] = finalist
        self.facts[finalist.candidate.source_id].append(finalist)

    def twin_of(self, finalist: Finalist) -> Finalist | None:
        """The chosen one that leaves this one nothing to add."""
        passage = self._by_id.get(finalist.candidate.source_id)
        if passage and not finalist.loaded.memory.superseded_at:
            return passage
        facts = self.facts.get(finalist.candidate.id)
        if facts and not _unsaid(finalist, facts):
            return facts[0]
        return self._by_wording.get(_wording(finalist))


def _wording(finalist: Finalist) -> object:
    """Only case, spacing, a bullet and a last full stop may differ between duplicates."""
    memory = finalist.loaded.memory
    text = " ".join(finalist.text.casefold().split()).rstrip(".!。")
    text = text[2:] if _BULLET.match(text) else text
    return text, memory.speaker, memory.occurred_start, memory.superseded_at
