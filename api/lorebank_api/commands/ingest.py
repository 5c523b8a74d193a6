"""`memory-api ingest`."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from lorebank_api.terminal import JsonOption, counted, engine, err, out, plain, print_json

if TYPE_CHECKING:
    from lorebank.types import IngestedFile


def ingest(
    paths: Annotated[list[Path], typer.Argument(help="Files and folders.", readable=False)],
    bank: Annotated[str, typer.Option(help="The bank's id.")] = "default",
    tags: Annotated[list[str] | None, typer.Option("--tag", help="May be repeated.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Of files that are not Unicode.")] = None,
    date_order: Annotated[str | None, typer.Option(help="dmy or mdy, for 01/02/2024.")] = None,
    extract: Annotated[bool, typer.Option(help="Have the LLM extract facts.")] = True,
    as_json: JsonOption = False,
) -> None:
    """Remember text, Markdown, HTML, PDF, DOCX, CSV and JSON files. Unchanged ones are skipped."""
    logging.getLogger("pypdf").addHandler(logging.NullHandler())  # it reports each repair
    options = {"tags": tags, "encoding": encoding, "date_order": date_order, "extract": extract}
    with engine() as memory, _progress() as advance:
        result = memory.ingest(bank, paths, on_progress=advance, **options)
    counts = Counter(file.status for file in result.files)
    if as_json:
        print_json(result)
    else:
        tally = ", ".join(f"{counts[each]:,} {each}" for each in ("stored", "unchanged", "failed"))
        out.print(plain(f"{counted(len(result.files), 'file')} for {bank!r}: {tally}."))
    if counts["failed"]:
        raise typer.Exit(1)


@contextmanager
def _progress() -> Iterator[Callable[["IngestedFile", int], None]]:
    columns = (TextColumn("Ingesting"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as progress:
        task = progress.add_task("", total=None)

        def advance(file: "IngestedFile", total: int) -> None:
            progress.update(task, advance=1, total=total)
            if file.status == "failed":
                err.print(plain("error:", "bold red"), plain(file.detail))
            elif file.detail:
                err.print(plain(f"{file.name}: {file.detail}", "yellow"))

        yield advance
