"""Write documents and their passages. This commits before any model has seen the text."""

import json
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, RowMapping, Text, any_, bindparam, func, select, update
from sqlalchemy.dialects.postgresql import ARRAY, insert

from lorebank.retain.echoes import mark_echoes
from lorebank.retain.passages import Draft, Passage, may_extract
from lorebank.store import backlog
from lorebank.store.erase import erase
from lorebank.store.ids import new_id
from lorebank.store.relabel import LABELS, relabel
from lorebank.store.sql import BANK, among
from lorebank.store.tables import documents, memories

_PLACE = ("ordinal", "lead", "trail", "thread", "position")

_TOUCH = insert(documents)
_TOUCH = _TOUCH.on_conflict_do_update(
    index_elements=documents.primary_key.columns, set_={"updated_at": _TOUCH.excluded.updated_at}
)
_LAST_POSITION = select(func.max(memories.c.position)).where(
    memories.c.bank_id == BANK, memories.c.thread == bindparam("thread")
)
_LAST_ORDINAL = select(func.max(memories.c.ordinal)).where(
    memories.c.bank_id == BANK, memories.c.document_id == bindparam("document")
)
_STORED = (
    select(memories)
    .where(
        memories.c.bank_id == BANK,
        memories.c.document_id == any_(bindparam("documents", type_=ARRAY(Text))),
        memories.c.ordinal.is_not(None),
    )
    .order_by(memories.c.ordinal)
)
_ADD = insert(memories)
_MOVE = update(memories).where(memories.c.bank_id == BANK, memories.c.id == bindparam("passage"))


@dataclass
class _Changes:
    new: list[Passage] = field(default_factory=list)
    kept: list[tuple[RowMapping, Passage]] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)


class _Threads:
    """Hands out the next position of each thread."""

    def __init__(self, connection: Connection, bank_id: str) -> None:
        self._connection, self._bank_id = connection, bank_id
        self._last: dict[int, int] = {}

    def next(self, thread: int) -> int:
        if thread not in self._last:
            values = {"bank": self._bank_id, "thread": thread}
            self._last[thread] = self._connection.scalar(_LAST_POSITION, values) or 0
        self._last[thread] += 1
        return self._last[thread]


def write_source(
    connection: Connection, bank_id: str, operation_id: str, drafts: Mapping[str, Draft]
) -> set[str]:
    """Store the drafts, and put what they need in the operation's backlog.

    Returns the passages of other documents that a replacement has reopened for extraction.
    """
    changes, threads = _Changes(), _Threads(connection, bank_id)
    stored = _stored(connection, bank_id, [key for key, d in drafts.items() if not d.append])
    for document_id, draft in drafts.items():
        values = {"bank": bank_id, "document": document_id}
        last = connection.scalar(_LAST_ORDINAL, values) if draft.append else None
        _place(draft.passages, stored[document_id], last, threads)
        _compare(draft.passages, stored[document_id], changes)

    reopened = erase(connection, bank_id, changes.dropped).reopened
    reopened |= _update_kept(connection, bank_id, changes.kept)
    backlog.adopt(connection, bank_id, [old["id"] for old, _ in changes.kept], operation_id)
    if filled := [{"bank_id": bank_id, "id": key} for key, d in drafts.items() if d.passages]:
        connection.execute(_TOUCH, filled)
    _insert(connection, bank_id, operation_id, changes.new)
    return reopened - {old["id"] for old, _ in changes.kept}


def _stored(connection: Connection, bank_id: str, ids: list[str]) -> dict[str, list[RowMapping]]:
    by_document = defaultdict(list)
    for row in connection.execute(_STORED, {"bank": bank_id, "documents": ids}).mappings():
        by_document[row["document_id"]].append(row)
    return by_document


def _place(
    passages: list[Passage], old: Sequence[RowMapping], last: int | None, threads: _Threads
) -> None:
    """A replacement takes the old passages' places in their thread if it fits them."""
    if passages and last is not None:
        passages[0]["lead"] = "\n" + passages[0]["lead"]
    fits = [p["thread"] for p in passages] == [row["thread"] for row in old[: len(passages)]]
    for number, passage in enumerate(passages):
        passage["ordinal"] = number if last is None else last + 1 + number
        passage["position"] = old[number]["position"] if fits else threads.next(passage["thread"])


def _compare(passages: list[Passage], old: Sequence[RowMapping], changes: _Changes) -> None:
    unclaimed: dict[str, deque[RowMapping]] = defaultdict(deque)
    for row in old:
        unclaimed[_identity(row)].append(row)
    for passage in passages:
        if old and (same := unclaimed[_identity(passage)]):
            changes.kept.append((same.popleft(), passage))
        else:
            changes.new.append(passage)
    changes.dropped += [row["id"] for rows in unclaimed.values() for row in rows]


def _identity(passage: Mapping[Any, Any]) -> str:
    """All that the passage's facts depend on."""
    names = ("text", "speaker", "context", "thread_id", "given")
    return json.dumps([passage[name] for name in names], sort_keys=True)


def _update_kept(
    connection: Connection, bank_id: str, kept: list[tuple[RowMapping, Passage]]
) -> set[str]:
    _move(connection, bank_id, [pair for pair in kept if _differ(*pair, _PLACE)])
    groups: dict[str, tuple[dict[str, Any], list[str]]] = {}
    for old, new in kept:
        if _differ(old, new, LABELS):
            labels = {name: new[name] for name in LABELS}
            groups.setdefault(repr(labels), (labels, []))[1].append(old["id"])
    erased = [relabel(connection, bank_id, ids, labels) for labels, ids in groups.values()]
    return {passage for each in erased for passage in each.reopened}


def _differ(old: RowMapping, new: Passage, names: Sequence[str]) -> bool:
    return any(old[name] != new[name] for name in names)


def _move(connection: Connection, bank_id: str, moved: list[tuple[RowMapping, Passage]]) -> None:
    if not moved:
        return
    places = [
        {"bank": bank_id, "passage": old["id"], **{name: new[name] for name in _PLACE}}
        for old, new in moved
    ]
    connection.execute(_MOVE, places)
    _move_facts(connection, bank_id, {old["document_id"] for old, _ in moved})


def _move_facts(connection: Connection, bank_id: str, document_ids: set[str]) -> None:
    """A fact has its passage's place in the thread."""
    passage = memories.alias()
    its = (passage.c.bank_id == bank_id, passage.c.id == memories.c.source_id)
    place = {n: select(passage.c[n]).where(*its).scalar_subquery() for n in ("thread", "position")}
    facts = update(memories).where(
        memories.c.bank_id == bank_id,
        among(memories.c.document_id, document_ids),
        memories.c.source_id.is_not(None),
    )
    connection.execute(facts.values(place))


def _insert(connection: Connection, bank_id: str, operation_id: str, new: list[Passage]) -> None:
    if not new:
        return
    mark_echoes(connection, bank_id, new)
    rows = [{"bank_id": bank_id, "id": new_id(), **passage} for passage in new]
    connection.execute(_ADD, rows)
    news = [row["id"] for row in rows if not row["echo_of"] and may_extract(row["given"])]
    backlog.add(connection, bank_id, backlog.INDEX, [row["id"] for row in rows], operation_id)
    backlog.add(connection, bank_id, backlog.EXTRACT, news, operation_id)
