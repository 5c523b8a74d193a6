"""Write the reference tables of these pages from the code. With --check, only compare."""

import re
import sys
from pathlib import Path
from typing import Any, cast

from pydantic import BaseModel
from typer.main import get_command

from lorebank import Lorebank, Settings, types
from lorebank_api import cli
from lorebank_api.app import create_app
from lorebank_api.urls import BANK

BLOCK = re.compile(r"(<!-- generated: (\w+)([^>]*?) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(head: list[str], rows: list[list[str]]) -> str:
    lines = (head, ["---"] * len(head), *rows)
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def routes() -> str:
    paths = create_app(cast(Lorebank, None)).openapi()["paths"]
    rows = [
        [route["tags"][0], f"`{method.upper()} {path.replace(BANK, 'B')}`", route["summary"]]
        for path, methods in paths.items()
        for method, route in methods.items()
    ]
    return table(["Group", "Route", "What it does"], rows)


def fields(name: str, without: str = "") -> str:
    """The fields of a public model, less those that it shares with another."""
    shared = properties(getattr(types, without)) if without else {}
    rows = [
        [f"`{field}`", kind(schema), default(schema), schema.get("description", "")]
        for field, schema in properties(getattr(types, name)).items()
        if field not in shared
    ]
    return table(["Field", "Type", "Default", "Notes"], rows)


def settings() -> str:
    rows = [
        [f"`LOREBANK_{name.upper()}`", default(schema), schema["description"]]
        for name, schema in properties(Settings).items()
    ]
    return table(["Variable", "Default", "Meaning"], rows)


def commands(command: Any = None, name: str = "memory-api") -> str:
    command = command or get_command(cli.app)
    rows = [
        [f"`{'`, `'.join(each.opts + each.secondary_opts)}`", each.help or ""]
        if each.param_type_name == "option"
        else [f"`{each.name.upper()}`", each.help or ""]
        for each in command.params
    ]
    arguments = f"{table(['Argument', 'Meaning'], rows)}\n" if rows else ""
    own = f"### `{name}`\n\n{command.help}\n\n{arguments}"
    inner = getattr(command, "commands", {})
    return own + "".join(commands(each, f"{name} {word}") for word, each in inner.items())


def properties(model: type[BaseModel]) -> dict[str, Any]:
    return dict(model.model_json_schema()["properties"])


def kind(schema: dict[str, Any]) -> str:
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(kind(each) for each in options if each.get("type") != "null")
    if "$ref" in schema:
        return str(schema["$ref"].rpartition("/")[2])
    if values := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return ", ".join(f"`{value}`" for value in values)
    if schema.get("type") == "array":
        return f"list of {kind(schema['items'])}"
    return str(schema.get("format") or schema.get("type", "any"))


def default(schema: dict[str, Any]) -> str:
    value = schema.get("default")
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    return f"`{value}`" if isinstance(value, int | float | str) and value != "" else ""


def filled(block: re.Match[str]) -> str:
    writers: dict[str, Any] = {each.__name__: each for each in (routes, fields, settings, commands)}
    return f"{block[1]}{writers[block[2]](*block[3].split())}{block[4]}"


def main(check: bool) -> None:
    for page in sorted(Path(__file__).parent.glob("*.md")):
        written = page.read_text(encoding="utf-8")
        if (current := BLOCK.sub(filled, written)) == written:
            continue
        if check:
            sys.exit(f"docs/{page.name} is out of date; run `python docs/generate.py`")
        page.write_text(current, encoding="utf-8")


if __name__ == "__main__":
    main("--check" in sys.argv)
