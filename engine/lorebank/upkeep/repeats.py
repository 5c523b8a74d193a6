"""Fold a repeat into its fact, and take it out again. The caller holds the bank's lock."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection, delete, func, literal, select, update
from sqlalchemy.dialects.postgresql import insert

from lorebank.store import chains, grounds, mentions, postings, tables
from lorebank.store.erase import erase
from lorebank.store.ids import new_id
from lorebank.store.sql import Record, among
from lorebank.store.tables import Id, causes, evidence, memories, vectors
from lorebank.text.terms import terms


def merge(connection: Connection, fact: Record, repeat: Record) -> None:
    """The repeat goes, and leaves the fact its quotations, causes, echoes and importance."""
    bank_id = fact.bank_id
    quoted = grounds.sources(connection, bank_id, [repeat.id], grounds.QUOTE)[repeat.id]
    _hand_over(connection, repeat, fact.id, quoted)
    _copy_causes(connection, repeat, fact.id)
    changing = update(memories).where(memories.c.bank_id == bank_id)
    connection.execute(changing.where(memories.c.echo_of == repeat.id).values(echo_of=fact.id))
    importance = func.greatest(memories.c.importance, repeat.importance)
    connection.execute(changing.where(memories.c.id == fact.id).values(importance=importance))
    erase(connection, bank_id, [repeat.id])


def split(connection: Connection, fact: Record, passages: Sequence[Record]) -> Record:
    """Give these of the fact's passages, the earliest first, a fact of their own."""
    bank_id, home = fact.bank_id, passages[0]
    values = {**fact._asdict(), **grounds.homed_in(home), "id": new_id()}
    copy = connection.execute(insert(memories).values(values).returning(memories)).one()
    _hand_over(connection, fact, copy.id, [passage.id for passage in passages])
    if not grounds.supports(home, fact.text):
        lenders = grounds.sources(connection, bank_id, [fact.id], grounds.CONTEXT)[fact.id]
        grounds.add(connection, bank_id, copy.id, grounds.CONTEXT, {fact.source_id, *lenders})
    _copy_index(connection, fact, copy.id)
    ends = chains.leaving(connection, bank_id, [fact.id])
    later = (link._replace(old_id=copy.id) for link in ends if link.at >= copy.said_at)
    chains.add(connection, bank_id, later)
    grounds.queue(connection, bank_id, grounds.OBSERVE, [copy.id])
    return copy


def repeating(connection: Connection, fact: Record) -> list[Record]:
    """The passages that state the fact, beside its own."""
    quoted = grounds.sources(connection, fact.bank_id, [fact.id], grounds.QUOTE)[fact.id]
    return list(grounds.rows(connection, fact.bank_id, quoted - {fact.source_id}).values())


def _hand_over(connection: Connection, fact: Record, heir: str, passages: Collection[str]) -> None:
    taken = delete(evidence).where(
        evidence.c.bank_id == fact.bank_id,
        evidence.c.memory_id == fact.id,
        among(evidence.c.source_id, passages),
    )
    rows = connection.execute(taken.returning(evidence)).mappings().all()
    adding = insert(evidence)
    quoting = adding.on_conflict_do_update(
        index_elements=evidence.primary_key.columns,
        set_={name: adding.excluded[name] for name in ("role", "quote_start", "quote_end")},
        where=evidence.c.role == grounds.CONTEXT,
    )
    if rows:
        connection.execute(quoting, [{**row, "memory_id": heir} for row in rows])


def _copy_causes(connection: Connection, fact: Record, heir: str) -> None:
    for own, other in (("effect_id", "cause_id"), ("cause_id", "effect_id")):
        theirs = select(causes.c.bank_id, literal(heir, Id), causes.c[other]).where(
            causes.c.bank_id == fact.bank_id, causes.c[own] == fact.id, causes.c[other] != heir
        )
        adding = insert(causes).from_select(["bank_id", own, other], theirs)
        connection.execute(adding.on_conflict_do_nothing())


def _copy_index(connection: Connection, fact: Record, copy_id: str) -> None:
    """Copied rather than made anew, since no model may be called under the bank's lock."""
    bank_id, mention = fact.bank_id, tables.mentions.c
    embedded = select(
        vectors.c.bank_id, literal(copy_id, Id), vectors.c.embedder_id, vectors.c.embedding
    ).where(vectors.c.bank_id == bank_id, vectors.c.memory_id == fact.id)
    names = ["bank_id", "memory_id", "embedder_id", "embedding"]
    connection.execute(insert(vectors).from_select(names, embedded))
    postings.post(connection, bank_id, {copy_id: terms(fact.text)})
    named = select(mention.entity_id, mention.name, mention.is_subject).where(
        mention.bank_id == bank_id, mention.memory_id == fact.id
    )
    found = [mentions.Mention(copy_id, *row) for row in connection.execute(named)]
    mentions.add(connection, bank_id, found)
