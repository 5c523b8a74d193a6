"""Find the mental models that a request may use and that bear on its question."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from sqlalchemy import Connection, func, select

from lorebank.reflect.brief import tag_conditions
from lorebank.reflect.staleness import is_stale, reread
from lorebank.store.mental_models import find
from lorebank.store.scope import Scope
from lorebank.store.sql import BANK, Statement, among
from lorebank.store.tables import mental_models, model_sources
from lorebank.types.memory import Memory
from lorebank.types.reflect import ConsultedModel, ReflectRequest

_MOST_CONSULTED = 2
_MOST_CHECKED = 8
_BEST_HITS = 5


@dataclass(frozen=True)
class Summary:
    """A mental model's answer, with the memories that it cites."""

    model: ConsultedModel
    cited: list[Memory]


def consult(
    connection: Connection, scope: Scope, request: ReflectRequest, hits: Sequence[Memory]
) -> list[Summary]:
    """A model bears on the question if it cites what the question recalled best."""
    if request.exclude_mental_models or request.as_of:  # a model speaks of the present
        return []
    citing = _citing(request, [hit.id for hit in hits[:_BEST_HITS]])
    ids = connection.scalars(citing, {"bank": scope.bank_id}).all()
    return list(islice(_usable(connection, scope, ids), _MOST_CONSULTED))


def _citing(request: ReflectRequest, memory_ids: list[str]) -> Statement:
    model, link = mental_models.c, model_sources.c
    citing = select(model.id).where(
        model.bank_id == BANK,
        link.bank_id == BANK,
        link.version_id == model.version_id,
        link.citation.is_not(None),
        among(link.memory_id, memory_ids),
        ~among(model.id, request.exclude_mental_model_ids),
        *tag_conditions(model.tags, request),
    )
    return citing.group_by(model.id).order_by(func.count().desc(), model.id).limit(_MOST_CHECKED)


def _usable(connection: Connection, scope: Scope, ids: Sequence[str]) -> Iterator[Summary]:
    """Those that are fresh, and were written from nothing that the scope shuts out."""
    for model in filter(None, (find(connection, scope.bank_id, each) for each in ids)):
        sources = {memory.id: memory for memory in reread(connection, scope, model.source_ids)}
        admitted = len(sources) == len(model.source_ids)
        if model.known and admitted and not is_stale(connection, model):
            shown = ConsultedModel(id=model.id, name=model.name, text=model.content)
            yield Summary(shown, [sources[key] for key in model.memory_ids])
