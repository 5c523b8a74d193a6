"""`memory-api compact`."""

from rich.filesize import decimal
from rich.table import Column, Table

from lorebank_api.terminal import JsonOption, engine, out, print_json


def compact(as_json: JsonOption = False) -> None:
    """Reclaim the space of what was deleted. A server may keep running."""
    with engine() as memory:
        sizes = memory.compact()
    if as_json:
        return print_json(sizes)
    table = Table("Table", Column("Before", justify="right"), Column("After", justify="right"))
    for each in sorted(sizes.tables, key=lambda each: -each.bytes_before):
        table.add_row(each.name, decimal(each.bytes_before), decimal(each.bytes_after))
    table.add_section()
    table.add_row("all", decimal(sizes.bytes_before), decimal(sizes.bytes_after))
    return out.print(table)
