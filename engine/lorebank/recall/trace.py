"""Say how a recall came to its results, and why one memory is not among them."""

from collections.abc import Iterable, Mapping, Sequence

from sqlalchemy import Connection, bindparam, select

from lorebank.recall.pool import Candidate
from lorebank.recall.query import Query
from lorebank.recall.scoring import evidence
from lorebank.store.ids import as_id
from lorebank.store.scope import Conditions, Scope
from lorebank.store.sql import BANK, Statement
from lorebank.store.tables import memories
from lorebank.types.recall import Explanation, Strategy, Trace, TracedMemory

Lists = Mapping[Strategy, list[str]]

_REASONS = {
    "searchable": "it is not searchable yet: its operation has not indexed it",
    "expired": "it has expired",
    "superseded": "it is superseded; include_superseded or as_of would admit it",
}


def trace(
    query: Query, lists: Lists, candidates: Sequence[Candidate], stages_ms: dict[str, float]
) -> Trace:
    places = _places(lists)
    return Trace(
        query=query.text,
        window_start=query.window.start if query.window else None,
        window_end=query.window.end if query.window else None,
        strategies=dict(lists),
        candidates=[_traced(candidate, places) for candidate in candidates],
        stages_ms=stages_ms,
    )


def _places(lists: Lists) -> dict[str, dict[Strategy, int]]:
    places: dict[str, dict[Strategy, int]] = {}
    for strategy, ids in lists.items():
        for place, memory_id in enumerate(ids, 1):
            places.setdefault(memory_id, {})[strategy] = place
    return places


def _traced(candidate: Candidate, places: Mapping[str, dict[Strategy, int]]) -> TracedMemory:
    return TracedMemory(
        id=candidate.id,
        bank_id=candidate.bank_id,
        document_id=candidate.document_id,
        ranks=places.get(candidate.id, {}),
        signals=_nonzero(candidate.signals),
        evidence=_nonzero(evidence(candidate)),
        fused=round(candidate.fused, 4),
        reranker=candidate.reranker,
        outcome=candidate.outcome,
    )


def _nonzero(values: Mapping[str, float]) -> dict[str, float]:
    return {name: round(value, 4) for name, value in values.items() if value}


def explain_candidate(candidate: Candidate, lists: Lists) -> Explanation:
    returned = candidate.outcome == "returned"
    return Explanation(
        memory_id=candidate.id,
        returned=returned,
        reason="it was returned" if returned else f"it was a candidate, but {candidate.outcome}",
        ranks=_places(lists).get(candidate.id, {}),
        score=round(candidate.score, 4) or None,
    )


def explain_absence(connection: Connection, scopes: Iterable[Scope], memory_id: str) -> Explanation:
    """Names the conditions that kept it out, and gives none of its content."""
    reason = "there is no such memory in the banks that were searched"
    for scope in scopes if as_id(memory_id) else ():
        if row := scope.run(connection, _conditions_met, memory=as_id(memory_id)).first():
            failed = [name for name, met in row._asdict().items() if not met]
            reasons = (_REASONS.get(name, f"the {name} filter excludes it") for name in failed)
            reason = "; ".join(reasons) or "it is in scope, but no strategy found it"
    return Explanation(memory_id=memory_id, returned=False, reason=reason)


def _conditions_met(conditions: Conditions) -> Statement:
    named = {"searchable": memories.c.length.is_not(None), **conditions.named(memories)}
    return select(*(condition.label(name) for name, condition in named.items())).where(
        memories.c.bank_id == BANK, memories.c.id == bindparam("memory")
    )
