"""The candidates: what the strategies found, and the passages around the best of it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import ColumnElement, any_, bindparam, false, func, null, select, true, union
from sqlalchemy.dialects.postgresql import ARRAY

from lorebank.recall.graph import Link
from lorebank.recall.probe import Probe
from lorebank.store.scope import Conditions
from lorebank.store.sql import BANK, Statement, rows_of
from lorebank.store.tables import Id, memories, mentions, vectors
from lorebank.store.threads import PAUSE
from lorebank.store.vectors import Space, as_literal, parameter

REACH = 2  # passages on each side
_SLOT_MEMORIES = 60  # a bound on the passages and facts that one hit brings with it


@dataclass(slots=True, eq=False)
class Candidate:
    """A memory without its text. The later fields are filled in stage by stage."""

    bank_id: str
    id: str
    source_id: str | None
    echo_of: str | None
    document_id: str | None
    thread: int | None
    position: int | None
    threaded: bool
    """The caller gave it a thread_id."""
    spoken: bool
    asks: bool
    length: int
    importance: float
    said_at: datetime
    occurred_start: datetime | None
    occurred_end: datetime | None
    cosine: float | None
    centred_product: float | None
    subject_named: bool | None
    """The query names its speaker or its heading."""

    similarity: float = 0
    affinity: float = 0
    bm25: float = 0
    keyword: float = 0
    terms: int = 0
    coverage: float = 0
    """The share of the query's terms that it has, by their rarity."""
    link: Link | None = None
    before: "Candidate | None" = None
    """The passage that it follows on from."""
    behind: "Candidate | None" = None
    """The better hit that it owes its place to."""
    signals: dict[str, float] = field(default_factory=dict)
    fused: float = 0
    reranker: float | None = None
    final: float = 0
    score: float = 0
    outcome: str = "ranked too low"

    @property
    def match(self) -> float:
        """How well its own text meets the query."""
        return self.similarity + self.keyword

    def follows(self, other: "Candidate") -> bool:
        """Whether to read this passage with the one before it. Mere neighbours in time are not."""
        if self.threaded or self.document_id == other.document_id:
            return True
        in_conversation = (self.spoken and other.spoken) or other.asks
        return in_conversation and abs(self.said_at - other.said_at) <= PAUSE


def load_pool(probe: Probe, ids: Collection[str], best: Collection[str]) -> list[Candidate]:
    named = probe.bank.named
    rows = probe.run(
        _statement,
        probe.space,
        bool(named),
        centred=as_literal(probe.meaning.centred) if probe.meaning else None,
        ids=list(ids),
        bests=list(best),
        named=[entity.id for entity in named],
    )
    return [Candidate(probe.scope.bank_id, *row) for row in rows.all()]


def _statement(conditions: Conditions, space: Space | None, any_named: bool) -> Statement:
    pool = union(select(rows_of(id=Id)), _around_best(conditions)).subquery()
    row = memories.c
    one = select(
        *row["id", "source_id", "echo_of", "document_id", "thread", "position"],
        row.thread_id.is_not(None).label("threaded"),
        row.speaker.is_not(None).label("spoken"),
        *row["asks", "length", "importance", "said_at", "occurred_start", "occurred_end"],
    ).where(row.bank_id == BANK, row.id == pool.c.id)
    memory = one.limit(1).lateral()
    subject_named = _subject_named(memory.c.id) if any_named else false()
    joined = pool.join(memory, true())
    if not space:
        no_products = null().label("cosine"), null().label("centred")
        return select(memory, *no_products, subject_named).select_from(joined)
    products = _products(space, memory.c.id).lateral()
    return select(memory, products, subject_named).select_from(joined.outerjoin(products, true()))


def _around_best(conditions: Conditions) -> Statement:
    best, hit, other = rows_of(best=Id), memories.alias(), memories.alias()
    its_place = select(hit.c.thread, hit.c.position).where(
        hit.c.bank_id == BANK, hit.c.id == best.c.best
    )
    place = its_place.limit(1).lateral()
    close = select(other.c.id).where(
        other.c.thread == place.c.thread,
        other.c.position.between(place.c.position - REACH, place.c.position + REACH),
        conditions.on(other),
    )
    near = close.limit(_SLOT_MEMORIES).lateral()
    return select(near.c.id).select_from(best.join(place, true()).join(near, true()))


def _products(space: Space, memory_id: ColumnElement[str]) -> Statement:
    centred = func.inner_product(vectors.c.embedding, parameter("centred"))
    own = select(-space.distance(vectors), centred).correlate_except(vectors)
    return own.where(space.holds(vectors), vectors.c.memory_id == memory_id).limit(1)


def _subject_named(memory_id: ColumnElement[str]) -> ColumnElement[bool]:
    named = mentions.c.entity_id == any_(bindparam("named", type_=ARRAY(Id)))
    own = select(func.bool_or(named & mentions.c.is_subject)).where(
        mentions.c.bank_id == BANK, mentions.c.memory_id == memory_id
    )
    return own.scalar_subquery()
