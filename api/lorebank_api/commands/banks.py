"""`memory-api banks`."""

from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Column, Table

from lorebank_api.terminal import (
    BankArgument,
    JsonOption,
    counted,
    engine,
    out,
    plain,
    print_json,
)

if TYPE_CHECKING:
    from lorebank import Lorebank
    from lorebank.types import Bank

app = typer.Typer(help="List the banks, or delete one.")


@app.callback(invoke_without_command=True)
def banks(context: typer.Context, as_json: JsonOption = False) -> None:
    if not context.invoked_subcommand:
        list_banks(as_json)


@app.command("list")
def list_banks(as_json: JsonOption = False) -> None:
    """List the banks. This is the default."""
    with engine() as memory:
        found = all_banks(memory)
    if as_json:
        print_json(found)
    else:
        out.print(_table(found) if found else "There are no banks yet. Try `memory-api demo`.")


@app.command()
def delete(
    bank: BankArgument,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Delete a bank and all that it holds."""
    with engine() as memory:
        held = counted(memory.banks.get(bank).fact_count, "memory", "memories")
        if not yes:
            typer.confirm(f"Delete the bank {bank!r} and its {held}?", abort=True, err=True)
        deletion = memory.banks.delete(bank)
    if as_json:
        print_json(deletion)
    else:
        gone = counted(deletion.deleted_count, "memory", "memories")
        out.print(plain(f"Deleted the bank {bank!r} and its {gone}."))


def all_banks(memory: "Lorebank") -> list["Bank"]:
    found: list[Bank] = []
    while page := memory.banks.list(limit=1000, offset=len(found)).banks:
        found += page
    return found


def _table(found: list["Bank"]) -> Table:
    ids, counts = Column("Bank", overflow="fold"), Column("Memories", justify="right")
    table = Table(ids, "Name", counts, "Changed", box=None, pad_edge=False)
    for bank in found:
        name = "" if bank.name == bank.bank_id else bank.name
        changed = f"{bank.updated_at.astimezone():%Y-%m-%d %H:%M}"
        table.add_row(plain(bank.bank_id), plain(name), f"{bank.fact_count:,}", changed)
    return table
