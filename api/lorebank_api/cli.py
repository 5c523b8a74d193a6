"""`memory-api`. Each command has a module in commands/, and a line here."""

import typer

from lorebank_api.commands import (
    backup,
    banks,
    compact,
    db,
    demo,
    doctor,
    extract,
    ingest,
    keys,
    moving,
    recall,
    retain,
    serve,
    worker,
)
from lorebank_api.lean import keep_torch_from_spacy

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.callback(invoke_without_command=True)(serve.serve)
app.command()(worker.worker)
app.command()(demo.demo)
app.command()(retain.retain)
app.command()(ingest.ingest)
app.command()(recall.recall)
app.command()(recall.reflect)
app.command()(extract.extract)
app.command()(moving.export)
app.command("import")(moving.import_)
app.command()(moving.reembed)
app.command()(compact.compact)
app.command()(backup.backup)
app.command()(backup.restore)
app.command()(doctor.doctor)
app.add_typer(banks.app, name="banks")
app.add_typer(keys.app, name="keys")
app.add_typer(db.app, name="db")


def main() -> None:
    keep_torch_from_spacy()
    app(prog_name="memory-api")
