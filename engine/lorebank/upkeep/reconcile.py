"""Compare new facts with their neighbours: a repeat adds evidence, and a conflict supersedes."""

from collections.abc import Sequence
from functools import partial

from sqlalchemy import Connection

from lorebank.jobs.queue import Lane
from lorebank.jobs.run import Run, Step
from lorebank.jobs.threads import at_once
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
    Relation,
    Verdicts,
    believed,
    relations,
    user_prompt,
    worth_asking,
)

BATCH = 64


def _reconcile_waiting(run: Run) -> bool:
    """Facts are searchable before this step, so of two concurrent retains one sees the other."""
    waiting = run.waiting(backlog.RECONCILE, BATCH)
    if not waiting:
        return False
    facts, calls = _plan(run, in_order(row for row in waiting if row.tags == waiting[0].tags))
    answers = at_once((partial(_ask, run, pairs) for pairs in calls if pairs), "reconcile")
    findings = believed(judged for answer in answers for judged in answer)
    with run.write() as connection:
        _write(connection, run.bank_id, facts, findings)
    return True


RECONCILE = Step(
    Lane.LLM, _reconcile_waiting, wanted=lambda run: bool(run.waiting(backlog.RECONCILE, 1))
)


def _plan(run: Run, waiting: Sequence[Record]) -> tuple[list[Record], list[list[Pair]]]:
    """As many facts as fit the calls that may be made at once, and the pairs of each call.

    Two waiting facts are compared once, at the later one's turn.
    """
    settings = run.services.settings
    size = run.shrunk(settings.llm_batch_tokens)
    calls: list[list[Pair]] = [[]]
    used = 0
    with run.services.database.read() as connection:
        for number, fact in enumerate(waiting):
            near = neighbours(connection, run.services.space, fact)
            pairs = worth_asking(fact, near, {row.id for row in waiting[number:]})
            cost = estimate_tokens(user_prompt(pairs))
            if used and used + cost > size:
                if len(calls) == settings.llm_concurrency:
                    return list(waiting[:number]), calls
                calls.append([])
                used = 0
            calls[-1] += pairs
            used += cost
    return list(waiting), calls


def _ask(run: Run, pairs: Sequence[Pair]) -> list[tuple[Pair, Relation]]:
    """An answer that was cut off is never used: the work is halved instead."""
    try:
        return relations(pairs, run.ask("reconcile", INSTRUCTIONS, user_prompt(pairs), Verdicts))
    except TooLongError:
        if not (half := len(pairs) // 2):
            raise
    return [*_ask(run, pairs[:half]), *_ask(run, pairs[half:])]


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
