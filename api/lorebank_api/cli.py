"""`memory-api`. Each command has a module in commands/, and a line here."""

import typer

from lorebank_api.commands import serve

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.callback(invoke_without_command=True)(serve.serve)


def main() -> None:
    app(prog_name="memory-api")
