"""Count what a removal takes, by looking at what is gone afterwards."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from sqlalchemy import Connection, Table, func, select

from lorebank.store.sql import among
from lorebank.store.tables import (
    documents,
    entities,
    memories,
    mentions,
    model_sources,
    model_versions,
)
from lorebank.types.forget import Forgotten, Loss
from lorebank.upkeep.doom import Doom, links, rows

SAMPLE_SIZE = 20


@dataclass
class Tally:
    """It keeps ids, so that what two batches of a preview both take counts once."""

    origins: dict[str, str] = field(default_factory=dict)
    """The origin of each memory that went."""
    trimmed: set[str] = field(default_factory=set)
    others: dict[Table, set[str]] = field(default_factory=lambda: defaultdict(set))
    sample: dict[str, Loss] = field(default_factory=dict)

    @contextmanager
    def watching(self, connection: Connection, bank_id: str, doomed: Doom) -> Iterator[None]:
        near = _with_dependants(connection, bank_id, {*doomed.ids, *doomed.trims})
        before = rows(connection, bank_id, "id", near)
        watched = {
            documents: {row.document_id for row in before.values() if row.document_id},
            entities: _linked(connection, bank_id, mentions, "entity_id", near),
            model_versions: _linked(connection, bank_id, model_sources, "version_id", near),
        }
        yield
        for table, ids in watched.items():
            self.others[table] |= _gone(connection, bank_id, table, ids)
        gone = _gone(connection, bank_id, memories, before)
        self.origins |= {key: before[key].origin for key in gone}
        self.trimmed |= doomed.trims.keys()
        for key in sorted({*gone, *doomed.trims})[: SAMPLE_SIZE - len(self.sample)]:
            row, left = before[key], None if key in gone else doomed.trims[key].text
            self.sample[key] = Loss(id=key, origin=row.origin, text=row.text, remaining=left)

    def add_emptied(self, connection: Connection, bank_id: str) -> None:
        """After batches that were each undone, count what only all of them together empty."""
        for table, owner, member in (
            (documents, memories.c.document_id, memories.c.id),
            (entities, mentions.c.entity_id, mentions.c.memory_id),
        ):
            held = select(owner, func.count()).where(owner.table.c.bank_id == bank_id)
            held = held.group_by(owner)
            taken = dict(connection.execute(held.where(among(member, self.origins))).all())
            whole = connection.execute(held.where(among(owner, taken)))
            self.others[table] |= {key for key, count in whole if count == taken[key]}

    def reply(self, *, preview: bool) -> Forgotten:
        """What has really gone is not quoted."""
        counts = Counter(self.origins.values())
        return Forgotten(
            preview=preview,
            passages=counts["verbatim"],
            facts=counts["extracted"],
            observations=counts["consolidated"],
            documents=len(self.others[documents]),
            entities=len(self.others[entities]),
            answers=len(self.others[model_versions]),
            trimmed=len(self.trimmed - self.origins.keys()),
            sample=list(self.sample.values()) if preview else [],
        )


def _with_dependants(connection: Connection, bank_id: str, ids: set[str]) -> set[str]:
    found, latest = set(ids), ids
    while latest:
        latest = {row.memory_id for row in links(connection, bank_id, "source_id", latest)} - found
        found |= latest
    return found


def _linked(
    connection: Connection, bank_id: str, table: Table, column: str, ids: Collection[str]
) -> set[str]:
    linked = select(table.c[column]).where(table.c.bank_id == bank_id)
    return set(connection.scalars(linked.where(among(table.c.memory_id, ids))))


def _gone(connection: Connection, bank_id: str, table: Table, ids: Collection[str]) -> set[str]:
    left = select(table.c.id).where(table.c.bank_id == bank_id, among(table.c.id, ids))
    return set(ids).difference(connection.scalars(left))
