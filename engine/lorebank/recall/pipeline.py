"""Recall from end to end. A connection is held only while no model is at work."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from sqlalchemy import Connection

from lorebank.errors import ModelError
from lorebank.recall import reply, trace
from lorebank.recall.budgets import EFFORTS
from lorebank.recall.fuse import fuse
from lorebank.recall.gather import Gathered, gather
from lorebank.recall.meaning import Meaning, meaning_of
from lorebank.recall.pack import pack
from lorebank.recall.pool import Candidate
from lorebank.recall.probe import Probe
from lorebank.recall.query import (
    LONG_QUERY_TOKENS,
    Query,
    condense,
    is_latin,
    pieces_of,
    read_query,
)
from lorebank.recall.rerank import rerank
from lorebank.recall.scoring import score
from lorebank.recall.shortlist import Finalist, load_finalists, reconsider_cut
from lorebank.recall.stopwatch import Stopwatch
from lorebank.recall.survey import Survey, survey
from lorebank.services import Services
from lorebank.store import nearest
from lorebank.store.database import tune
from lorebank.store.scope import Conditions, Scope
from lorebank.text.tokens import estimate_tokens
from lorebank.types.recall import Explanation, RecallRequest, RecallResult, Strategy

_MOST_TERMS_SURVEYED = 5000


def recall(services: Services, bank_id: str, request: RecallRequest) -> RecallResult:
    return _Recall(services, bank_id, request).run()


@dataclass
class _Found:
    """What the searched banks have given."""

    banks: dict[str, Survey] = field(default_factory=dict)
    lists: dict[Strategy, list[str]] = field(default_factory=dict)
    candidates: list[Candidate] = field(default_factory=list)
    finalists: list[Finalist] = field(default_factory=list)
    texts: dict[str, str] = field(default_factory=dict)


class _Recall:
    def __init__(self, services: Services, bank_id: str, request: RecallRequest) -> None:
        self.watch = Stopwatch()
        self.services, self.request = services, _with_window_as_filter(request)
        self.now = request.as_of or request.query_timestamp or datetime.now(UTC)
        conditions = Conditions(self.request)
        bank_ids = dict.fromkeys((bank_id, *request.also_banks))
        self.scopes = [Scope(each, conditions, self.now) for each in bank_ids]
        effort = EFFORTS[request.budget]
        self.limit = request.limit or effort.results
        self.effort = replace(effort, depth=max(effort.depth, self.limit))
        self.degraded: list[str] = []

    def run(self) -> RecallResult:
        with self.watch.stage("query"):
            query = self._read_query()
        with self.watch.stage("embed"):
            meaning = self._embed(query)
        found = _Found()
        with self.services.database.read_with_kept_plans() as connection:
            for scope in self.scopes:
                self._search(connection, scope, query, meaning, found)
        ranked = self._rank(query, meaning, found)
        with self.watch.stage("pack"):
            chosen = pack(ranked, self.request, self.limit)
            hits = [reply.hit(finalist, found.texts) for finalist in chosen]
        return self._finish(
            RecallResult(results=hits, degraded=self.degraded), query, found, chosen
        )

    def _read_query(self) -> Query:
        text, wanted = self.request.query, self.request.strategies
        if estimate_tokens(text) > LONG_QUERY_TOKENS:
            text = self._condensed(text)
        any_script = not self.services.settings.is_default("embedding_model")
        query = read_query(text, self.request.query_timestamp or self.now, any_script=any_script)
        if "temporal" not in wanted:
            query = replace(query, window=None, asks_when=False)
        return query if "graph" in wanted else replace(query, name_keys=[])

    def _condensed(self, text: str) -> str:
        pieces = pieces_of(text)
        known = list(dict.fromkeys(term for found in pieces.values() for term in sorted(found)))
        half = _MOST_TERMS_SURVEYED // 2
        with self.services.database.read() as connection:
            banks = [
                survey(connection, s.bank_id, {*known[:half], *known[-half:]}) for s in self.scopes
            ]
        rarity = {term: bank.idf(n) for bank in banks if bank for term, n in bank.holders.items()}
        return condense(pieces, rarity)

    def _embed(self, query: Query) -> Meaning | None:
        if "semantic" not in self.request.strategies:
            return None
        try:
            return meaning_of(query, self.services.embedder, self.services.space)
        except ModelError as error:
            self.degraded.append(f"no semantic search: {error}")
            return None

    def _search(
        self,
        connection: Connection,
        scope: Scope,
        query: Query,
        meaning: Meaning | None,
        found: _Found,
    ) -> None:
        with self.watch.stage("survey"):
            bank = survey(connection, scope.bank_id, query.terms, query)
        if not bank:
            return
        space = self.services.space
        if meaning and bank.embedder_id != space.id:
            self.degraded.append(
                f"the bank {scope.bank_id!r} is not all embedded with {space.name}, so semantic "
                "search misses some of it; run `memory-api reembed`"
            )
        if scope.conditions.narrow and bank.size > nearest.EXACT_ROWS:
            tune(connection, plan_cache_mode="force_custom_plan")  # the filter's values matter
        probe = Probe(connection, scope, query, bank, self.effort, meaning)
        self._shortlist(probe, gather(probe, self.request, self.watch), found)

    def _shortlist(self, probe: Probe, gathered: Gathered, found: _Found) -> None:
        with self.watch.stage("fuse"):
            ranked = fuse(gathered, probe.query)
        with self.watch.stage("load"):
            spare = self.limit // 4 + 5  # for those that packing drops
            best = ranked[: max(self.limit + spare, self.effort.reranked)]
            finalists, texts = load_finalists(
                probe.connection, probe.scope, best, self.effort.reranked
            )
        found.banks[probe.scope.bank_id] = probe.bank
        found.candidates += gathered.candidates
        found.finalists += finalists
        found.texts |= texts
        for strategy, ids in gathered.lists.items():
            found.lists.setdefault(strategy, []).extend(ids)

    def _rank(self, query: Query, meaning: Meaning | None, found: _Found) -> list[Finalist]:
        reconsider_cut(found.finalists, query, meaning, self.services.embedder)
        ranked = sorted(found.finalists, key=lambda finalist: -finalist.candidate.final)
        wanted = all(bank.config.enable_reranking for bank in found.banks.values())
        readable = is_latin(query.text) or not self.services.settings.is_default("reranker_model")
        if ranked and wanted and readable and self.effort.reranked:
            with self.watch.stage("rerank"):
                timeout = self.services.settings.reranker_timeout
                reranked = rerank(self.services.reranker, query, ranked, self.effort, timeout)
            if reranked is None:
                self.degraded.append("not reranked: the reranker missed its deadline")
            ranked = reranked or ranked
        asked = self.request.half_life_days
        half_lives = {key: asked or bank.config.half_life_days for key, bank in found.banks.items()}
        return score(ranked, query, self.now, half_lives)

    def _finish(
        self, result: RecallResult, query: Query, found: _Found, chosen: list[Finalist]
    ) -> RecallResult:
        request = self.request
        reply.add_entities(request, chosen, result)
        if reply.needs_database(request, chosen):
            with self.watch.stage("extras"), self.services.database.read() as connection:
                reply.add_extras(connection, self.scopes, request, chosen, result)
        if request.explain:
            result.explanation = self._explain(request.explain, found)
        if request.trace:
            candidates = sorted(found.candidates, key=lambda candidate: -candidate.fused)
            result.trace = trace.trace(query, found.lists, candidates, self.watch.milliseconds())
        return result

    def _explain(self, memory_id: str, found: _Found) -> Explanation:
        if candidate := next((c for c in found.candidates if c.id == memory_id), None):
            return trace.explain_candidate(candidate, found.lists)
        with self.services.database.read() as connection:
            return trace.explain_absence(connection, self.scopes, memory_id)


def _with_window_as_filter(request: RecallRequest) -> RecallRequest:
    if not (window := request.temporal_window):
        return request
    since, until = request.since or window.start, request.until or window.end
    return request.model_copy(
        update={"since": max(since, window.start), "until": min(until, window.end)}
    )
