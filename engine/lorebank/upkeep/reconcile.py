"""Compare new facts with their neighbours: a repeat adds evidence, and a conflict supersedes."""

from collections.abc import Sequence
from itertools import takewhile

from sqlalchemy import Connection

from lorebank.jobs.queue import Lane
from lorebank.jobs.run import Run, Step
from lorebank.models.llm import TooLongError
from lorebank.store import backlog, banks, grounds
from lorebank.store.sql import Record
from lorebank.text.tokens import estimate_tokens
from lorebank.upkeep.neighbours import neighbours
from lorebank.upkeep.settle import settle
from lorebank.upkeep.timeline import in_order
from lorebank.upkeep.verdicts import (
    INSTRUCTIONS,
    Finding,
    Pair,
    Verdicts,
    believed,
    user_prompt,
    worth_asking,
)

BATCH = 32


def _reconcile_waiting(run: Run) -> bool:
    """Facts are searchable before this step, so of two concurrent retains one sees the other."""
    waiting = run.waiting(backlog.RECONCILE, BATCH)
    if not waiting:
        return False
    scope = in_order(takewhile(lambda row: row.tags == waiting[0].tags, waiting))
    facts, pairs = _batch(run, scope)
    findings = _ask(run, pairs)
    with run.write() as connection:
        _write(connection, run.bank_id, facts, findings)
    return True


RECONCILE = Step(
    Lane.LLM, _reconcile_waiting, wanted=lambda run: bool(run.waiting(backlog.RECONCILE, 1))
)


def _batch(run: Run, waiting: Sequence[Record]) -> tuple[list[Record], list[Pair]]:
    """As many facts as fit a call. Two of them are compared once, at the later one's turn."""
    room = run.services.settings.llm_batch_tokens >> max(run.failures - 1, 0)
    facts: list[Record] = []
    pairs: list[Pair] = []
    with run.services.database.read() as connection:
        for number, fact in enumerate(waiting):
            near = neighbours(connection, run.services.space, fact)
            own = worth_asking(fact, near, {row.id for row in waiting[number:]})
            room -= estimate_tokens(user_prompt(own))
            if pairs and room < 0:
                break
            facts.append(fact)
            pairs += own
    return facts, pairs


def _ask(run: Run, pairs: Sequence[Pair]) -> dict[str, Finding]:
    """An answer that was cut off is never used: the work is halved instead."""
    if not pairs:
        return {}
    try:
        return believed(pairs, run.ask("reconcile", INSTRUCTIONS, user_prompt(pairs), Verdicts))
    except TooLongError:
        if len(pairs) == 1:
            raise
    findings = _ask(run, pairs[: len(pairs) // 2])
    for fact_id, more in _ask(run, pairs[len(pairs) // 2 :]).items():
        findings[fact_id] = findings.get(fact_id, Finding()).joined(more)
    return findings


def _write(
    connection: Connection, bank_id: str, facts: Sequence[Record], findings: dict[str, Finding]
) -> None:
    """A fact whose neighbour has meanwhile gone or been retagged waits for another turn."""
    merged: dict[str, str] = {}
    settled = set()
    for fact in facts:
        finding = findings.get(fact.id, Finding()).after(merged)
        ids = {fact.id, *finding.repeats, *finding.conflicts}
        rows = grounds.rows(connection, bank_id, ids)
        if len(rows) < len(ids) or any(row.tags != fact.tags for row in rows.values()):
            continue
        if backlog.claim(connection, bank_id, backlog.RECONCILE, [fact.id]):
            settled.add(fact.id)
            if merge := settle(connection, rows[fact.id], finding):
                gone, kept = merge
                merged = {old: kept if new == gone else new for old, new in merged.items()}
                merged[gone] = kept
    if banks.config_of(connection, bank_id).enable_observations:
        grounds.queue(connection, bank_id, grounds.OBSERVE, settled - merged.keys())
