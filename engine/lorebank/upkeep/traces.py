"""Find all that a bank says about an entity."""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import Connection, intersect, select

from lorebank.store.sql import Record, among
from lorebank.store.tables import aliases, memories, mentions, postings
from lorebank.text.names import name_key
from lorebank.text.terms import terms
from lorebank.text.turns import heading_of
from lorebank.upkeep.cuts import without
from lorebank.upkeep.doom import Doom, doom, rows
from lorebank.upkeep.naming import Names, Span


def names_of(connection: Connection, bank_id: str, entity_id: str) -> Names:
    own = select(aliases.c.name).where(
        aliases.c.bank_id == bank_id, aliases.c.entity_id == entity_id
    )
    return Names(connection.scalars(own))


def doom_entity(connection: Connection, bank_id: str, entity_id: str, names: Names) -> Doom:
    """Its facts, the sentences that name it, and the passages that it speaks or heads."""
    linked = select(mentions.c.memory_id).where(
        mentions.c.bank_id == bank_id, mentions.c.entity_id == entity_id
    )
    suspects = {*connection.scalars(linked), *_may_name(connection, bank_id, names)}
    mentioned = _mentions(connection, bank_id, suspects)
    whole, cuts = set(), {}
    for key, row in rows(connection, bank_id, "id", suspects).items():
        own = mentioned[key].get(entity_id)
        if not own and (_means_another(mentioned[key].values(), names) or not _names(row, names)):
            continue
        known = not own or own.name in names.spellings
        here = names if known or not own else Names([*names.spellings, own.name])
        if not (own and own.is_subject) and (spans := _sentences(row, here)):
            cuts[key] = spans
        else:
            whole.add(key)
    return doom(connection, bank_id, whole, cuts)


def _may_name(connection: Connection, bank_id: str, names: Names) -> set[str]:
    """The memories with all the terms of some spelling, and those that have no terms yet."""
    in_bank = select(memories.c.id).where(memories.c.bank_id == bank_id)
    found = set(connection.scalars(in_bank.where(memories.c.length.is_(None))))
    posted = select(postings.c.memory_id).where(postings.c.bank_id == bank_id)
    for spelling in {*names.spellings, *names.keys}:
        wanted = terms(spelling)
        if wanted and len(spelling) > 1:
            holders = intersect(*(posted.where(postings.c.term == term) for term in wanted))
            found.update(connection.scalars(holders))
        elif spelling in names.spellings:  # the keyword index cannot find it
            literally = memories.c.text.contains(spelling, autoescape=True)
            found.update(connection.scalars(in_bank.where(literally)))
    return found


def _mentions(connection: Connection, bank_id: str, ids: set[str]) -> dict[str, dict[str, Record]]:
    theirs = select(mentions).where(mentions.c.bank_id == bank_id, among(mentions.c.memory_id, ids))
    found: dict[str, dict[str, Record]] = defaultdict(dict)
    for mention in connection.execute(theirs):
        found[mention.memory_id][mention.entity_id] = mention
    return found


def _means_another(mentioned: Iterable[Record], names: Names) -> bool:
    """A split has given this memory to a namesake."""
    return any(name_key(mention.name) in names.keys for mention in mentioned)


def _names(row: Record, names: Names) -> bool:
    given = (entity["text"] for entity in row.given.get("entities", ()))
    return any(map(names.within, (row.text, row.speaker or "", *given)))


def _sentences(row: Record, names: Names) -> list[Span]:
    """The sentences to cut; none if the memory must go whole."""
    heading = name_key(heading_of(row.text) or "")
    if row.origin != "verbatim" or names.within(row.speaker or "") or heading in names.keys:
        return []
    spans = names.sentences(row.text)
    return [] if names.within(without(row.text, spans)) else spans
