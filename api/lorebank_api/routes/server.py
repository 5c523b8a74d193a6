"""What the server says of itself."""

from anyio import to_thread
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from lorebank import types
from lorebank_api.calls import Engine, Limits, answer

router = APIRouter(tags=["Server"])


class Features(BaseModel):
    """The switches that hindsight-client asks about."""

    observations: bool
    worker: bool
    mcp: bool = True
    bank_config_api: bool = True
    store_document_text: bool = True
    bank_llm_health: bool = False
    file_upload_api: bool = False
    document_export_api: bool = False
    document_import_api: bool = False
    audit_log: bool = False
    llm_trace: bool = False


class Version(BaseModel):
    api_version: str
    features: Features


@router.get("/health", summary="Check the database", response_model=types.Health)
async def health(memory: Engine, limits: Limits) -> Response:
    return await answer(limits.health, memory.health)


@router.get("/version", summary="Get the version and the features")
async def version(request: Request, memory: Engine, limits: Limits) -> Version:
    state = await to_thread.run_sync(memory.health, limiter=limits.health)
    features = Features(observations=state.llm is not None, worker=state.worker)
    return Version(api_version=request.app.version, features=features)
