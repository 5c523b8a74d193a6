"""`memory-api extract`."""

import time
from typing import TYPE_CHECKING, Annotated

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from lorebank_api.commands.banks import all_banks
from lorebank_api.terminal import JsonOption, counted, engine, err, fail, out, plain, print_json

if TYPE_CHECKING:
    from lorebank import Lorebank
    from lorebank.types import Operation

_POLL_SECONDS = 0.2


def extract(
    bank: Annotated[str | None, typer.Argument(help="The bank's id; all banks by default.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Extract facts from what was retained with no LLM, or while it failed."""
    with engine(worker=True) as memory:
        bank_ids = [each.bank_id for each in all_banks(memory)] if bank is None else [bank]
        ended = [_follow(memory, each) for bank_id in bank_ids for each in _queue(memory, bank_id)]
    if as_json:
        print_json(ended)
    else:
        out.print(plain("\n".join(map(_summary, ended)) or "Nothing waits for extraction."))
    for operation in ended:
        if operation.status != "completed":
            fail(f"extraction {operation.status}: {operation.error_message or 'run it again'}")


def _queue(memory: "Lorebank", bank_id: str) -> list["Operation"]:
    """The backlog's new operation, and the unfinished ones that hold the rest of it."""
    unfinished = [
        operation
        for status in ("pending", "processing")
        for operation in memory.operations.list(bank_id, status=status, limit=1000).operations
        if operation.task_type in ("retain", "extract")
    ]
    if operation_id := memory.extract_backlog(bank_id):
        unfinished.append(memory.operations.get(bank_id, operation_id))
    return list({operation.id: operation for operation in unfinished}.values())


def _follow(memory: "Lorebank", operation: "Operation") -> "Operation":
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn())
    total, reported = _waiting(operation), None
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as progress:
        bar = progress.add_task(plain(operation.bank_id).plain, total=total)
        while not operation.ended:
            if operation.error_message not in (None, reported):
                reported = operation.error_message
                err.print(plain(f"Trying again: {reported}", "yellow"))
            time.sleep(_POLL_SECONDS)
            operation = memory.operations.get(operation.bank_id, operation.id)
            progress.update(bar, completed=total - _waiting(operation))
    return operation


def _waiting(operation: "Operation") -> int:
    return operation.progress.detail.get("extract", 0) if operation.progress else 0


def _summary(operation: "Operation") -> str:
    facts = counted(operation.facts_count, "fact")
    tokens = counted(operation.usage.total_tokens, "token")
    return f"{operation.bank_id}: {operation.status}, {facts} for {tokens}"
