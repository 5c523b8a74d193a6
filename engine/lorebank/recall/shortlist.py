"""The best candidates, with their text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from lorebank.recall.graph import Link
from lorebank.recall.pool import Candidate
from lorebank.store.reading import Loaded, load
from lorebank.store.scope import Scope


@dataclass(slots=True, eq=False)
class Finalist:
    candidate: Candidate
    loaded: Loaded
    text: str
    """What may be shown: a passage without the sentences that no longer hold."""
    lead_in: str
    """The text of the passage that it follows on from."""


def load_finalists(
    connection: Connection, scope: Scope, ranked: Sequence[Candidate], with_lead_in: int
) -> tuple[list[Finalist], dict[str, str]]:
    """Returns the texts by id too, which include those of the memories on the finalists' paths."""
    ids = {candidate.id for candidate in ranked}
    ids |= {c.before.id for c in ranked[:with_lead_in] if c.before}
    ids |= {link.source_id for c in ranked for link in chain_of(c.link) if link.source_id}
    loaded = load(connection, scope, ids)
    texts = {key: shown(each, scope) for key, each in loaded.items()}
    for candidate in ranked:
        if not texts[candidate.id]:
            candidate.outcome = "all that it says is superseded"
    return [_finalist(c, loaded[c.id], texts) for c in ranked if texts[c.id]], texts


def shown(loaded: Loaded, scope: Scope) -> str:
    return loaded.memory.text if scope.conditions.filter.include_superseded else loaded.current_text


def chain_of(link: Link | None) -> list[Link]:
    """From the start of the walk to this link."""
    return [*chain_of(link.previous), link] if link else []


def _finalist(candidate: Candidate, loaded: Loaded, texts: Mapping[str, str]) -> Finalist:
    lead_in = texts.get(candidate.before.id, "") if candidate.before else ""
    return Finalist(candidate, loaded, texts[candidate.id], lead_in)
