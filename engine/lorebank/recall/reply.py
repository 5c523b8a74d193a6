"""Put the chosen memories, and the extras that were asked for, into the reply."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlalchemy import Connection

from lorebank.recall import extras
from lorebank.recall.pack import scores_of
from lorebank.recall.shortlist import Finalist, chain_of
from lorebank.store.scope import Conditions, Scope
from lorebank.types.memory import Memory
from lorebank.types.recall import Hit, Hop, RecalledChunk, RecallRequest, RecallResult


def hit(finalist: Finalist, texts: Mapping[str, str]) -> Hit:
    memory, scores = finalist.loaded.memory, scores_of(finalist.candidate)
    path = [
        Hop(
            memory_id=link.source_id,
            text=texts.get(link.source_id or "") or None,
            via="entity" if link.entity else "cause",
            entity=link.entity,
        )
        for link in chain_of(finalist.candidate.link)
    ]
    fields = {**vars(memory), "score": scores.final, "scores": scores, "path": path}
    if finalist.text != memory.text:
        fields["text"] = finalist.text
        fields["entities"] = [name for name in memory.entities if name in finalist.text]
    elif finalist.loaded.outdated and not finalist.loaded.current_text:
        fields["superseded_at"] = finalist.loaded.outdated_at
    return Hit.model_validate(fields)


def needs_database(request: RecallRequest, chosen: Sequence[Finalist]) -> bool:
    observed = any(finalist.loaded.memory.origin == "consolidated" for finalist in chosen)
    return bool(chosen and (request.window or request.include.chunks or observed))


def add_extras(
    connection: Connection,
    scopes: Sequence[Scope],
    request: RecallRequest,
    chosen: Sequence[Finalist],
    reply: RecallResult,
) -> None:
    hits = {each.id: each for each in reply.results}
    chunks: list[RecalledChunk] = []
    facts: list[Memory] = []
    any_type = Conditions(request.model_copy(update={"types": ()}))  # `types` is about the results
    for scope in (replace(scope, conditions=any_type) for scope in scopes):
        own = [finalist for finalist in chosen if finalist.candidate.bank_id == scope.bank_id]
        if request.window:
            for key, window in extras.windows(connection, scope, own, request.window).items():
                hits[key].window = window
        if request.include.chunks:
            chunks += extras.chunks(connection, scope, own)
        for key, grounds in extras.source_facts(connection, scope, own).items():
            hits[key].source_fact_ids = [fact.id for fact in grounds]
            facts += grounds
    if allowance := request.include.chunks:
        reply.chunks = extras.within(allowance, chunks, lambda chunk: (chunk.id, chunk.text))
    if allowance := request.include.source_facts:
        reply.source_facts = extras.within(allowance, facts, lambda fact: (fact.id, fact.text))


def add_entities(request: RecallRequest, chosen: Sequence[Finalist], reply: RecallResult) -> None:
    if allowance := request.include.entities:
        found = extras.entities(chosen)
        reply.entities = extras.within(allowance, found, lambda e: (e.canonical_name,) * 2)
