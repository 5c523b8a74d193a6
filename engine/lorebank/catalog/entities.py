"""`memory.entities`."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, bindparam, exists, func, or_, select, true

from lorebank.catalog.lookup import missing, parse_uuid
from lorebank.catalog.memories import mentioning
from lorebank.catalog.paging import containing, page, scope_of, values_of
from lorebank.services import Services
from lorebank.store.reading import load
from lorebank.store.scope import Conditions, Scope
from lorebank.store.sql import BANK, Statement
from lorebank.store.tables import aliases, entities, memories, mentions
from lorebank.types.catalog import Entity, EntitySummary
from lorebank.types.fields import parse, parse_bank_id
from lorebank.types.memory import Memory
from lorebank.types.pages import Page, Tagged, TaggedListing

MAX_OBSERVATIONS = 20

_NAMED = (entities.c.id, entities.c.name.label("canonical_name"), entities.c.type)


@dataclass(frozen=True)
class Entities:
    _services: Services

    def list(self, bank_id: str, **options: Any) -> Page[EntitySummary]:
        """Most mentioned first. The options are `TaggedListing`'s; `q` looks in every spelling."""
        listing = parse(TaggedListing, options)
        scope = scope_of(parse_bank_id(bank_id), listing, include_superseded=True)
        found = _counted(scope.conditions).where(_spelt(listing.q) if listing.q else true())
        ordered = found.order_by(found.selected_columns.mention_count.desc(), entities.c.id)
        with self._services.database.read() as connection:
            rows, paged = page(connection, ordered, listing, **values_of(scope))
        return Page[EntitySummary](items=[EntitySummary(**r._asdict()) for r in rows], **paged)

    def get(self, bank_id: str, entity_id: str, **options: Any) -> Entity:
        """The options are `Tagged`'s fields: the entity as the memories with those tags show it."""
        bank_id, tagged = parse_bank_id(bank_id), parse(Tagged, options)
        entity_id = parse_uuid(bank_id, "entity", entity_id)
        scope = scope_of(bank_id, tagged, include_superseded=True)
        with self._services.database.read() as connection:
            if not (row := scope.run(connection, _one, entity=entity_id).first()):
                raise missing(bank_id, "entity", entity_id)
            seen = scope.run(connection, _sightings, entity=entity_id).one()
            spellings = seen.spellings if scope.conditions.narrow else row.spellings
            return Entity(
                **row._asdict(),
                aliases=sorted(set(spellings or ()) - {row.canonical_name}),
                first_seen=seen.first,
                last_seen=seen.last,
                observations=_observations(connection, scope_of(bank_id, tagged), entity_id),
            )


def _in_scope(conditions: Conditions) -> ColumnElement[bool]:
    """Joins `mentions` to the memories that the scope admits."""
    theirs = and_(mentions.c.bank_id == BANK, mentions.c.memory_id == memories.c.id)
    return and_(theirs, conditions.on(memories))


def _counted(conditions: Conditions) -> Statement:
    if not conditions.narrow:
        return select(*_NAMED, entities.c.mention_count).where(entities.c.bank_id == BANK)
    counting = select(*_NAMED, func.count().label("mention_count")).where(
        entities.c.bank_id == BANK, entities.c.id == mentions.c.entity_id, _in_scope(conditions)
    )
    return counting.group_by(entities.c.bank_id, entities.c.id)


def _one(conditions: Conditions) -> Statement:
    spellings = select(func.array_agg(aliases.c.name)).where(
        aliases.c.bank_id == BANK, aliases.c.entity_id == entities.c.id
    )
    found = _counted(conditions).where(entities.c.id == bindparam("entity"))
    return found.add_columns(spellings.scalar_subquery().label("spellings"))


def _sightings(conditions: Conditions) -> Statement:
    return select(
        func.min(memories.c.said_at).label("first"),
        func.max(memories.c.said_at).label("last"),
        func.array_agg(mentions.c.name.distinct()).label("spellings"),
    ).where(mentions.c.entity_id == bindparam("entity"), _in_scope(conditions))


def _spelt(text: str) -> ColumnElement[bool]:
    own = (aliases.c.bank_id == BANK, aliases.c.entity_id == entities.c.id)
    as_alias = exists().where(*own, containing(text, aliases.c.name))
    return or_(containing(text, entities.c.name), as_alias)


def _observations(connection: Connection, scope: Scope, entity_id: str) -> list[Memory]:
    found = select(memories.c.id).where(
        scope.conditions.on(memories), memories.c.type == "observation", mentioning(entity_id)
    )
    newest = found.order_by(memories.c.id.desc()).limit(MAX_OBSERVATIONS)
    ids = connection.scalars(newest, values_of(scope)).all()
    read = load(connection, scope, ids)
    return [read[memory_id].memory for memory_id in ids]
