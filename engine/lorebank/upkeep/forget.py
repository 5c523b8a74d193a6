"""Forget a memory, a document, an entity or a bank, in one transaction."""

from sqlalchemy import Connection, delete, select

from lorebank.errors import NotFoundError
from lorebank.jobs import ledger
from lorebank.jobs.queue import Lane
from lorebank.jobs.run import Run
from lorebank.jobs.runner import Runner
from lorebank.retain.later import extract_later
from lorebank.services import Services
from lorebank.store import backlog, emptying, grounds
from lorebank.store.erase import erase
from lorebank.store.ids import as_id
from lorebank.store.sql import among
from lorebank.store.tables import entities, memories, model_versions
from lorebank.types.forget import ForgetRequest, Forgotten, Loss
from lorebank.upkeep import trim
from lorebank.upkeep.doom import Doom, doom, links, rows
from lorebank.upkeep.naming import Names
from lorebank.upkeep.repair import find_entity
from lorebank.upkeep.tally import SAMPLE_SIZE, Tally
from lorebank.upkeep.traces import doom_entity, names_of
from lorebank.upkeep.turn import bank_turn

NO_NAMES = Names(())


def forget(runner: Runner, bank_id: str, request: ForgetRequest) -> Forgotten:
    """The words are gone at the commit. Only embedding the trimmed passages comes after it."""
    forgotten, run = remove(runner.services, bank_id, request)
    if run:
        runner.perform(run, {Lane.QUICK})
    return forgotten


def remove(
    services: Services, bank_id: str, request: ForgetRequest
) -> tuple[Forgotten, Run | None]:
    """Also returns the run that embeds what was trimmed. A document or a bank trims nothing."""
    run = None
    with bank_turn(services, bank_id, undo=request.preview) as connection:
        if request.everything:
            forgotten = _forget_bank(connection, bank_id, preview=request.preview)
        else:
            tally = _forget_some(connection, services, bank_id, request)
            forgotten = tally.reply(preview=request.preview)
        if forgotten.trimmed and not request.preview:
            run = Run(services, ledger.begin(connection, bank_id, trim.KIND), trim.KIND, {})
    if not request.preview:
        services.embedder.forget()
    return forgotten, run


def carry_out(
    connection: Connection,
    services: Services,
    bank_id: str,
    doomed: Doom,
    tally: Tally,
    names: Names = NO_NAMES,
) -> None:
    """A fact that read a trimmed passage as its context may hold the cut words, so it goes too."""
    reading = links(connection, bank_id, "source_id", doomed.trims, grounds.CONTEXT)
    bystanders = doomed.bystanders | ({link.memory_id for link in reading} - doomed.ids)
    quoted = links(connection, bank_id, "memory_id", bystanders, grounds.QUOTE)
    with tally.watching(connection, bank_id, doomed):
        trim.trim(connection, bank_id, doomed.trims.values(), names)
        erased = erase(connection, bank_id, doomed.ids | bystanders)
    again = rows(connection, bank_id, "id", {link.source_id for link in quoted})
    backlog.add(connection, bank_id, backlog.EXTRACT, again, None)
    extract_later(connection, services, bank_id, {*again, *erased.reopened})


def _forget_some(
    connection: Connection, services: Services, bank_id: str, request: ForgetRequest
) -> Tally:
    tally = Tally()
    if request.entity_id:
        _forget_entity(connection, services, bank_id, request.entity_id, tally)
    elif request.document_id:
        carry_out(connection, services, bank_id, _document(connection, bank_id, request), tally)
    else:
        carry_out(connection, services, bank_id, _memory(connection, bank_id, request), tally)
    return tally


def _memory(connection: Connection, bank_id: str, request: ForgetRequest) -> Doom:
    """To forget a correction is to undo it, so what it replaced is current again."""
    memory_id = as_id(request.memory_id or "")
    if not (memory_id and (found := rows(connection, bank_id, "id", [memory_id]))):
        raise NotFoundError(f"the bank {bank_id!r} has no memory {request.memory_id!r}")
    return doom(connection, bank_id, found, history=not grounds.is_correction(found[memory_id]))


def _document(connection: Connection, bank_id: str, request: ForgetRequest) -> Doom:
    """It is as if it had never been retained: other documents keep their own words."""
    own = select(memories.c.id).where(
        memories.c.bank_id == bank_id,
        memories.c.document_id == request.document_id,
        memories.c.ordinal.is_not(None),
    )
    if not (ids := set(connection.scalars(own))):
        raise NotFoundError(f"the bank {bank_id!r} has no document {request.document_id!r}")
    return Doom(ids)


def _forget_entity(
    connection: Connection, services: Services, bank_id: str, entity_id: str, tally: Tally
) -> None:
    entity_id = find_entity(connection, bank_id, entity_id).id
    names = names_of(connection, bank_id, entity_id)
    doomed = doom_entity(connection, bank_id, entity_id, names)
    carry_out(connection, services, bank_id, doomed, tally, names)
    answers = select(model_versions).where(model_versions.c.bank_id == bank_id)
    naming = {row.id for row in connection.execute(answers) if names.within(row.content)}
    for table, ids in ((model_versions, naming), (entities, {entity_id})):
        connection.execute(delete(table).where(table.c.bank_id == bank_id, among(table.c.id, ids)))
        tally.others[table] |= ids


def _forget_bank(connection: Connection, bank_id: str, *, preview: bool) -> Forgotten:
    forgotten = emptying.contents(connection, bank_id)
    if not preview:
        emptying.empty(connection, bank_id)
        return forgotten
    some = select(memories.c.id, memories.c.origin, memories.c.text).filter_by(bank_id=bank_id)
    found = connection.execute(some.order_by(memories.c.id).limit(SAMPLE_SIZE))
    sample = [Loss(**row._asdict()) for row in found]
    return forgotten.model_copy(update={"preview": True, "sample": sample})
