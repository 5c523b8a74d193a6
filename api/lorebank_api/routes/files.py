"""Uploaded files."""

from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, UploadFile

from lorebank import InvalidInputError, types
from lorebank_api.calls import Engine, Limits
from lorebank_api.urls import BANK

router = APIRouter(prefix=BANK, tags=["Documents"])

_FIELDS = {"files", *types.IngestOptions.model_json_schema()["properties"]}


@router.post("/files", summary="Ingest files")
async def ingest(
    bank_id: str,
    request: Request,
    memory: Engine,
    limits: Limits,
    files: list[UploadFile],
    tags: Annotated[list[str] | None, Form()] = None,
    encoding: Annotated[str | None, Form()] = None,
    date_order: Annotated[Literal["dmy", "mdy"] | None, Form()] = None,
    extract: Annotated[bool, Form()] = True,
    run_async: Annotated[bool, Form(alias="async")] = False,
) -> types.IngestResult:
    """Each file becomes a document, known by the file's name. One that fails stops no other."""
    if stray := sorted((await request.form()).keys() - _FIELDS):
        known = ", ".join(sorted(_FIELDS))
        raise InvalidInputError(f"there is no field {stray[0][:100]!r}; the form takes {known}")
    call = partial(
        memory.ingest,
        bank_id,
        [(file.filename or "unnamed", file.file) for file in files],
        tags=tags,
        encoding=encoding,
        date_order=date_order,
        extract=extract,
        run_async=run_async,
    )
    return await limits.wait_for_llm(bank_id, call)
