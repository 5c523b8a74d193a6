"""Give a passage its shorter text, and leave nothing of the old one in any index."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, delete, insert, select, update

from lorebank.jobs.queue import Lane
from lorebank.jobs.run import Run, Step
from lorebank.retain.index import BATCH, index, read_passages
from lorebank.retain.passages import text_columns
from lorebank.store import backlog, mental_models, mentions, postings, tables
from lorebank.store.reading import local
from lorebank.store.sql import Record, among
from lorebank.store.tables import evidence, memories, vectors
from lorebank.store.vectors import add_vectors, mark_mixed
from lorebank.text.dates import event_period
from lorebank.text.terms import terms
from lorebank.text.turns import is_question
from lorebank.upkeep.doom import Trim, rows
from lorebank.upkeep.naming import Names

KIND = "reindex"


def trim(connection: Connection, bank_id: str, trims: Collection[Trim], names: Names) -> None:
    """Keywords and entities are right at once; the new vectors are left to `REINDEX`.

    `names` are those being forgotten. The caller holds the bank's lock.
    """
    if not trims:
        return
    ids = [each.passage.id for each in trims]
    found = {each.passage.id: terms(each.text) for each in trims if each.passage.length is not None}
    mental_models.withdraw(connection, bank_id, ids)
    postings.withdraw(connection, bank_id, found)
    postings.post(connection, bank_id, found)
    for each in trims:
        columns = _columns(each, found.get(each.passage.id), names)
        the_one = (memories.c.bank_id == bank_id) & (memories.c.id == each.passage.id)
        connection.execute(update(memories).where(the_one).values(columns))
        _move_quotes(connection, bank_id, each)
        _drop_mentions(connection, bank_id, each, columns["given"])
    connection.execute(
        delete(vectors).where(vectors.c.bank_id == bank_id, among(vectors.c.memory_id, ids))
    )
    backlog.claim(connection, bank_id, backlog.INDEX, ids)  # its run may have read the old text
    backlog.add(connection, bank_id, KIND, ids, None)


def _columns(each: Trim, found: Sequence[str] | None, names: Names) -> dict[str, Any]:
    passage, given = each.passage, dict(each.passage.given)
    if linked := [e for e in given.pop("entities", ()) if not names.within(e["text"])]:
        given["entities"] = linked
    period = event_period(each.text, local(passage.said_at, passage.utc_offset))
    return {
        **text_columns(each.text),
        "given": given,
        "length": None if found is None else len(found),
        "asks": is_question(each.text),
        "occurred_start": period and period.start,
        "occurred_end": period and period.end,
    }


def _move_quotes(connection: Connection, bank_id: str, each: Trim) -> None:
    quoting = (evidence.c.bank_id == bank_id) & (evidence.c.source_id == each.passage.id)
    for fact, span in each.quotes.items():
        link = quoting & (evidence.c.memory_id == fact)
        if span:
            place = {"quote_start": span[0], "quote_end": span[1]}
            connection.execute(update(evidence).where(link).values(place))
        else:
            connection.execute(delete(evidence).where(link))


def _drop_mentions(connection: Connection, bank_id: str, each: Trim, given: dict[str, Any]) -> None:
    linked = (entity["text"] for entity in given.get("entities", ()))
    left = "\n".join((each.text, each.passage.speaker or "", *linked))
    mention = tables.mentions.c
    own = (mention.bank_id == bank_id) & (mention.memory_id == each.passage.id)
    found = connection.execute(select(tables.mentions).where(own)).all()
    kept = [row for row in found if Names([row.name]).within(left)]
    if len(kept) == len(found):
        return
    # Those that stay are set aside meanwhile, so that their entities and counts are untouched.
    aside = among(mention.entity_id, [row.entity_id for row in kept])
    connection.execute(delete(tables.mentions).where(own, aside))
    mentions.withdraw(connection, bank_id, [each.passage.id])
    if kept:
        connection.execute(insert(tables.mentions), [row._asdict() for row in kept])


def _reindex(run: Run) -> bool:
    """Takes any of the bank's trimmed passages, whichever operation they were left by."""
    work, bank_id, space = tables.backlog.c, run.bank_id, run.services.space
    waiting = select(work.memory_id).where(work.bank_id == bank_id, work.step == KIND).limit(BATCH)
    with run.services.database.read() as connection:
        read = rows(connection, bank_id, "id", connection.scalars(waiting).all())
    if not read:
        return False
    entries = read_passages(run.services, list(read.values()))
    with run.write() as connection:
        now = unchanged(connection, bank_id, read.values())
        claimed = backlog.claim(connection, bank_id, KIND, now)
        done = [entry for entry in entries if entry.id in claimed]
        index(connection, bank_id, space, [e for e in done if now[e.id].length is None])
        add_vectors(connection, bank_id, space, {entry.id: entry.vector for entry in done})
        mark_mixed(connection, bank_id, space)
    return True


def unchanged(connection: Connection, bank_id: str, read: Collection[Record]) -> dict[str, Record]:
    """The memories as they are now, less those that were trimmed or forgotten since."""
    now = rows(connection, bank_id, "id", [row.id for row in read])
    return {row.id: now[row.id] for row in read if row.id in now and now[row.id].text == row.text}


REINDEX = Step(Lane.QUICK, _reindex)
