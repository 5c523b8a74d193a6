"""`memory-api retain`."""

from typing import Annotated

import typer

from lorebank_api.terminal import BankArgument, JsonOption, engine, out, plain, print_json, text_of

_OUTCOMES = {
    "completed": "with its facts",
    "pending": "and a server or `memory-api extract` will finish its facts",
    "skipped": "verbatim",
}


def retain(
    bank: BankArgument,
    text: Annotated[str, typer.Argument(help="What to remember, or - to read standard input.")],
    document_id: Annotated[str | None, typer.Option(help="Replace this document.")] = None,
    append: Annotated[bool, typer.Option("--append", help="Add to the document instead.")] = False,
    timestamp: Annotated[str | None, typer.Option(help="When it was said, in ISO form.")] = None,
    context: Annotated[str | None, typer.Option(help="Where it comes from.")] = None,
    tags: Annotated[list[str] | None, typer.Option("--tag", help="May be repeated.")] = None,
    extract: Annotated[bool, typer.Option(help="Have the LLM extract facts.")] = True,
    as_json: JsonOption = False,
) -> None:
    """Remember a text, and make the bank if it is new."""
    item = {
        "content": text_of(text),
        "document_id": document_id,
        "update_mode": "append" if append else "replace",
        "timestamp": timestamp,
        "context": context,
        "tags": tags,
    }
    with engine() as memory:
        result = memory.retain(bank, item, extract=extract)
    if as_json:
        print_json(result)
        return
    outcome = _OUTCOMES[result.extraction]
    out.print(plain(f"Retained in {bank!r} as the document {result.document_ids[0]!r}, {outcome}."))
    if result.detail:
        out.print(plain(result.detail, "yellow"))
