"""Whether a mental model's answer still stands. Readers work it out, so no writer tracks it."""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime

from sqlalchemy import Connection, Text, cast, func, select

from lorebank.store.ids import hash64
from lorebank.store.reading import load
from lorebank.store.scope import Conditions, Scope
from lorebank.store.sql import Record, Statement
from lorebank.store.tables import memories
from lorebank.types.memory import Memory
from lorebank.types.mental_models import Trigger


def scope_of(model: Record) -> Scope:
    wanted = Trigger.model_validate(model.trigger).filter(tuple(model.tags))
    return Scope(model.bank_id, Conditions(wanted), datetime.now(UTC))


def is_stale(connection: Connection, model: Record) -> bool:
    scope = scope_of(model)
    return (
        model.content is None
        or evidence_hash(reread(connection, scope, model.source_ids)) != model.evidence_hash
        or census(connection, scope) != model.census
    )


def reread(connection: Connection, scope: Scope, ids: Collection[str]) -> list[Memory]:
    """Those of these memories that are in scope, as recall would word them now."""
    found = load(connection, scope, ids).values()
    return [each.memory.model_copy(update={"text": each.current_text}) for each in found]


def evidence_hash(sources: Iterable[Memory]) -> int:
    """It leaves ids out, so it is the same in a copy of the bank."""
    return hash64(sorted((memory.text, memory.mentioned_at.timestamp()) for memory in sources))


def census(connection: Connection, scope: Scope) -> int:
    """Changes when a memory enters the scope or leaves it."""
    return hash64(*scope.run(connection, _census).one())


def _census(conditions: Conditions) -> Statement:
    total = cast(func.sum(memories.c.text_hash), Text)
    return select(func.count(), total).where(conditions.on(memories))
