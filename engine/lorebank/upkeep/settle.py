"""Write what reconciliation found about one fact. The caller holds the bank's lock."""

from sqlalchemy import Connection

from lorebank.store import chains, grounds
from lorebank.store.chains import Link
from lorebank.store.sql import Record
from lorebank.upkeep import repeats
from lorebank.upkeep.neighbours import twins
from lorebank.upkeep.timeline import Timeline, can_merge, in_order, precedes
from lorebank.upkeep.verdicts import Finding

_REPEATED_TWINS = 8
_CONTRADICTED_TWINS = 1000


def settle(connection: Connection, fact: Record, finding: Finding) -> tuple[str, str] | None:
    """Merge and supersede. After a merge, returns the id that went and the id that stayed."""
    same = finding.repeats | _copies(connection, [fact], fact, _REPEATED_TWINS)
    if same == {fact.id} and not finding.conflicts:
        return None
    named = grounds.rows(connection, fact.bank_id, finding.conflicts).values()
    conflicts = _copies(connection, list(named), fact, _CONTRADICTED_TWINS) - same
    timeline = _timeline(connection, fact, same, conflicts)
    merged = _merge(connection, timeline.unbroken(timeline.rivals(conflicts)))
    if merged:
        gone, kept = merged
        fact = grounds.rows(connection, fact.bank_id, [kept])[kept]
        timeline = _timeline(connection, fact, same - {gone}, conflicts)
    for old, new in timeline.successions(timeline.rivals(conflicts)):
        _succeed(connection, old, new)
    return merged


def _copies(connection: Connection, rows: list[Record], fact: Record, limit: int) -> set[str]:
    """A verdict on a text holds for every fact that has that text."""
    equal = (twin for row in rows for twin in twins(connection, row, fact.said_at, limit))
    return {row.id for row in (*rows, *equal)}


def _timeline(connection: Connection, fact: Record, same: set[str], others: set[str]) -> Timeline:
    bank_id, ids = fact.bank_id, same | others
    links = {
        *chains.onward(connection, bank_id, ids, fact.said_at),
        *chains.backward(connection, bank_id, ids, fact.said_at),
    }
    rows = grounds.rows(connection, bank_id, ids.union(*(link[:2] for link in links)))
    facts = {key: row for key, row in rows.items() if row.origin == "extracted"}
    return Timeline(fact, facts, links, same)


def _merge(connection: Connection, pairs: list[tuple[Record, Record]]) -> tuple[str, str] | None:
    for earlier, later in pairs:
        passage = grounds.rows(connection, later.bank_id, [later.source_id])[later.source_id]
        if can_merge(earlier, later, passage):
            repeats.merge(connection, earlier, later)
            return later.id, earlier.id
    return None


def _succeed(connection: Connection, old: Record, new: Record) -> None:
    """If the old fact was said again after the new one, it holds again from then on."""
    ends = [link.at for link in chains.leaving(connection, old.bank_id, [old.id])]
    again = in_order(row for row in repeats.repeating(connection, old) if precedes(new, row))
    revived = again and not any(at < new.said_at for at in ends)
    restated = repeats.split(connection, old, again) if revived else None
    chains.supersede(connection, old.bank_id, [Link(old.id, new.id, new.said_at)])
    if restated:
        _succeed(connection, new, restated)
