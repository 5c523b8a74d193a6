"""Work out all that must go with what is to be forgotten. Nothing here writes."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection, select

from lorebank.store.grounds import QUOTE
from lorebank.store.sql import Record, among
from lorebank.store.tables import evidence, memories, supersessions
from lorebank.upkeep.cuts import in_echo, moved, without
from lorebank.upkeep.naming import Span


@dataclass
class Trim:
    """A passage that stays, less some of its words."""

    passage: Record
    text: str
    quotes: dict[str, Span | None] = field(default_factory=dict)
    """Where each fact's quotation now stands; None if it has lost words."""


@dataclass
class Doom:
    ids: set[str] = field(default_factory=set)
    trims: dict[str, Trim] = field(default_factory=dict)
    bystanders: set[str] = field(default_factory=set)
    """Those of `ids` that only drew on words that go. Their passages are extracted again."""


def doom(
    connection: Connection,
    bank_id: str,
    ids: Collection[str],
    cuts: Mapping[str, Sequence[Span]] | None = None,
    *,
    history: bool = True,
) -> Doom:
    """These memories with their history, echoes and quotations, and these spans of passages."""
    gone = _with_history(connection, bank_id, set(ids)) if history else set(ids)
    spans: dict[str, list[Span]] = defaultdict(list, {k: list(v) for k, v in (cuts or {}).items()})
    for link in links(connection, bank_id, "memory_id", gone, QUOTE):
        spans[link.source_id].append((link.quote_start, link.quote_end))
    passages = rows(connection, bank_id, "id", spans.keys() - gone)
    for echo in rows(connection, bank_id, "echo_of", passages).values():
        spans[echo.id] += in_echo(spans[echo.echo_of], passages[echo.echo_of].text, echo.text)
        passages[echo.id] = echo
    trims = {key: Trim(row, without(row.text, spans[key])) for key, row in passages.items()}
    gone |= {key for key, trim in trims.items() if not trim.text}
    gone |= rows(connection, bank_id, "echo_of", gone | facts_of(connection, bank_id, gone)).keys()
    trims = {key: trim for key, trim in trims.items() if key not in gone}
    bystanders = _requote(connection, bank_id, trims, spans) - gone
    return Doom(gone | bystanders, trims, bystanders)


def rows(
    connection: Connection, bank_id: str, column: str, values: Collection[str]
) -> dict[str, Record]:
    """The memories that have one of these values in a column, by id."""
    found = select(memories).where(memories.c.bank_id == bank_id, among(memories.c[column], values))
    return {row.id: row for row in connection.execute(found)}


def links(
    connection: Connection, bank_id: str, end: str, ids: Collection[str], role: str | None = None
) -> Sequence[Record]:
    """The evidence that has one of these ids at one end."""
    found = select(evidence).where(evidence.c.bank_id == bank_id, among(evidence.c[end], ids))
    return connection.execute(found.where(evidence.c.role == role) if role else found).all()


def facts_of(connection: Connection, bank_id: str, passages: Collection[str]) -> set[str]:
    """The facts that were worded from these passages."""
    quoting = {link.memory_id for link in links(connection, bank_id, "source_id", passages)}
    found = rows(connection, bank_id, "id", quoting)
    return {key for key, row in found.items() if row.source_id in passages}


def _with_history(connection: Connection, bank_id: str, ids: set[str]) -> set[str]:
    found, latest = set(ids), ids
    while latest:
        older = select(supersessions.c.old_id).where(
            supersessions.c.bank_id == bank_id, among(supersessions.c.new_id, latest)
        )
        latest = set(connection.scalars(older)) - found
        found |= latest
    return found


def _requote(
    connection: Connection, bank_id: str, trims: Mapping[str, Trim], spans: Mapping[str, list[Span]]
) -> set[str]:
    """Place the quotations in the trimmed passages. Returns the facts that lose their own."""
    torn = set()
    for link in links(connection, bank_id, "source_id", trims, QUOTE):
        trim, quote = trims[link.source_id], (link.quote_start, link.quote_end)
        trim.quotes[link.memory_id] = moved(quote, trim.passage.text, spans[link.source_id])
        if not trim.quotes[link.memory_id]:
            torn.add((link.memory_id, link.source_id))
    facts = rows(connection, bank_id, "id", {fact for fact, _ in torn})
    return {key for key, row in facts.items() if (key, row.source_id) in torn}
