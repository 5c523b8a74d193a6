"""Notice text that only repeats a memory, as when an agent saves what it has just recalled."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import BigInteger, Connection, bindparam, select, true

from lorebank.retain.passages import Passage, may_extract
from lorebank.store.sql import BANK, Record, Statement, rows_of
from lorebank.store.tables import memories
from lorebank.text.terms import terms

_FEWEST_TERMS = 3  # "Mara: yes" means something new each time
_SAME_OCCASION = timedelta(hours=12)


def _latest_equal() -> Statement:
    wanted = rows_of(hash=BigInteger)
    equal = select(*memories.c["id", "text_hash", "said_at", "expires_at", "given"]).where(
        memories.c.bank_id == BANK,
        memories.c.text_hash == wanted.c.hash,
        memories.c.tags == bindparam("tags"),
        memories.c.echo_of.is_(None),
    )
    latest = equal.order_by(memories.c.said_at.desc(), memories.c.id).limit(1).lateral()
    return select(latest).select_from(wanted.join(latest, true()))


_LATEST_EQUAL = _latest_equal()


def mark_echoes(connection: Connection, bank_id: str, passages: Sequence[Passage]) -> None:
    """Set each passage's `echo_of`. Under other tags the same words are news to that scope."""
    by_tags: dict[tuple[str, ...], list[Passage]] = {}
    for passage in passages:
        by_tags.setdefault(tuple(passage["tags"]), []).append(passage)
    for tags, group in by_tags.items():
        hashes = list({passage["text_hash"] for passage in group})
        values = {"bank": bank_id, "tags": list(tags), "hashs": hashes}
        known = {row.text_hash: row for row in connection.execute(_LATEST_EQUAL, values)}
        for passage in group:
            original = known.get(passage["text_hash"])
            passage["echo_of"] = original.id if original and _repeats(passage, original) else None


def _repeats(passage: Passage, original: Record) -> bool:
    """Words that the caller dates to another day were said again, not copied."""
    dated = "timestamp" in passage["given"]
    if dated and abs(passage["said_at"] - original.said_at) > _SAME_OCCASION:
        return False
    is_turn = passage["speaker"] or passage["thread_id"]
    if is_turn and len(terms(passage["text"])) < _FEWEST_TERMS:
        return False
    return _stands_in(original, passage)


def _stands_in(original: Record, passage: Passage) -> bool:
    """Whether the original has the facts that the passage would have, and has them still."""
    if may_extract(passage["given"]) and not may_extract(original.given):
        return False
    if original.expires_at is None:
        return True
    return passage["expires_at"] is not None and original.expires_at > passage["said_at"]
