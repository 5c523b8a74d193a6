"""The best candidates, with their text."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Connection

from lorebank.errors import ModelError
from lorebank.models.embedder import Embedder
from lorebank.recall.fuse import reconsider
from lorebank.recall.graph import Link
from lorebank.recall.meaning import Meaning
from lorebank.recall.pool import Candidate
from lorebank.recall.query import Query
from lorebank.store.reading import Loaded, load
from lorebank.store.scope import Scope
from lorebank.text.terms import terms


@dataclass(slots=True, eq=False)
class Finalist:
    candidate: Candidate
    loaded: Loaded
    text: str
    """What may be shown: a passage without the sentences that no longer hold."""
    lead_in: str
    """The passage before it, if that asks something."""


def load_finalists(
    connection: Connection, scope: Scope, ranked: Sequence[Candidate], with_lead_in: int
) -> tuple[list[Finalist], dict[str, str]]:
    """Returns the texts by id too, which include those of the memories on the finalists' paths."""
    ids = {candidate.id for candidate in ranked}
    ids |= {c.before.id for c in ranked[:with_lead_in] if c.before and c.before.asks}
    ids |= {link.source_id for c in ranked for link in chain_of(c.link) if link.source_id}
    loaded = load(connection, scope, ids)
    texts = {key: shown(each, scope) for key, each in loaded.items()}
    for candidate in ranked:
        if not texts[candidate.id]:
            candidate.outcome = "all that it says is superseded"
    return [_finalist(c, loaded[c.id], texts) for c in ranked if texts[c.id]], texts


def reconsider_cut(
    finalists: Sequence[Finalist], query: Query, meaning: Meaning | None, embedder: Embedder
) -> None:
    """A passage must not rank by a superseded sentence that is no longer shown."""
    for finalist in finalists:
        candidate, whole = finalist.candidate, finalist.loaded.memory.text
        if finalist.text == whole:
            continue
        matched = set(terms(whole)).intersection(query.terms)
        kept = len(matched.intersection(terms(finalist.text))) / len(matched) if matched else 1
        similarity, affinity = candidate.similarity * kept, candidate.affinity * kept
        if meaning and query.understood:
            with suppress(ModelError):
                (vector,) = embedder.embed_passages([finalist.text])
                similarity = meaning.similarity(float(vector @ meaning.vector))
                affinity = meaning.affinity(float(vector @ meaning.centred))
        reconsider(candidate, kept, similarity, affinity)


def shown(loaded: Loaded, scope: Scope) -> str:
    return loaded.memory.text if scope.conditions.filter.include_superseded else loaded.current_text


def chain_of(link: Link | None) -> list[Link]:
    """From the start of the walk to this link."""
    return [*chain_of(link.previous), link] if link else []


def _finalist(candidate: Candidate, loaded: Loaded, texts: Mapping[str, str]) -> Finalist:
    lead_in = (
        texts.get(candidate.before.id, "") if candidate.before and candidate.before.asks else ""
    )
    return Finalist(candidate, loaded, texts[candidate.id], lead_in)
