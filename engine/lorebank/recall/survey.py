"""One statement that learns what the strategies need to know of a bank."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection, Text, func, select, true

from lorebank.recall.query import Query
from lorebank.store.sql import BANK, Statement, rows_of
from lorebank.store.tables import aliases, banks, entities, vocabulary
from lorebank.text.terms import terms as terms_of
from lorebank.types.config import BankConfig

MAX_NAMED = 8


class Named(NamedTuple):
    """An entity that the query names."""

    id: str
    name: str
    mention_count: int


@dataclass(frozen=True)
class Survey:
    config: BankConfig
    size: int
    mean_length: float
    embedder_id: int | None
    holders: dict[str, int]
    """How many memories have each of the query's terms. A term that none has is left out."""
    named: list[Named]

    def idf(self, holders: int) -> float:
        """Lucene's form, which is never negative."""
        return math.log(1 + (self.size - holders + 0.5) / (holders + 0.5))


def _statement() -> Statement:
    wanted = rows_of(term=Text)
    known = select(vocabulary.c.term, vocabulary.c.memory_count).where(
        vocabulary.c.bank_id == BANK, vocabulary.c.term == wanted.c.term
    )
    term = known.limit(1).lateral()
    holders = select(func.json_object_agg(*term.c)).select_from(wanted.join(term, true()))

    keys = rows_of(key=Text)
    alias = select(aliases.c.entity_id).where(
        aliases.c.bank_id == BANK, aliases.c.key == keys.c.key
    )
    entity = select(entities.c.id, entities.c.name, entities.c.mention_count).where(
        entities.c.bank_id == BANK,
        entities.c.id == alias.correlate(keys).limit(1).scalar_subquery(),
    )
    found = entity.limit(1).lateral()
    named = select(func.json_agg(func.json_build_array(keys.c.key, *found.c)))
    named = named.select_from(keys.join(found, true()))

    return select(
        banks, holders.scalar_subquery().label("holders"), named.scalar_subquery().label("named")
    ).where(banks.c.bank_id == BANK)


_SURVEY = _statement()


def survey(
    connection: Connection, bank_id: str, terms: Collection[str], query: Query | None = None
) -> Survey | None:
    """None if there is no such bank, or nothing in it to find."""
    values = {"bank": bank_id, "terms": list(terms), "keys": query.name_keys if query else []}
    row = connection.execute(_SURVEY, values).first()
    if not (row and row.memory_count):
        return None
    holders = row.holders or {}
    named = {key: Named(*entity) for key, *entity in row.named or ()}
    return Survey(
        BankConfig.model_validate(row.config),
        row.memory_count,
        row.term_count / row.memory_count,
        row.embedder_id,
        holders,
        _meant(named, holders, query) if query else [],
    )


def _meant(named: dict[str, Named], holders: Mapping[str, int], query: Query) -> list[Named]:
    """In "New York Times" the query does not name "New York". The rarest come first."""
    whole = {
        entity
        for key, entity in named.items()
        if not any(key != other and f" {key} " in f" {other} " for other in named)
        and not _is_plain_word(key, entity, holders, query)
    }
    return sorted(whole, key=lambda entity: (entity.mention_count, entity.id))[:MAX_NAMED]


def _is_plain_word(key: str, entity: Named, holders: Mapping[str, int], query: Query) -> bool:
    """The bank may know a "Series", but a query's "series" is that only if it mostly is."""
    uses = min((holders.get(term, 0) for term in terms_of(key)), default=math.inf)
    return " " not in key and key in query.text and entity.mention_count < uses / 2
