"""What an orchestrator and Prometheus ask."""

from anyio import to_thread
from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from lorebank_api.calls import Engine, Limits, answer

router = APIRouter(include_in_schema=False)


@router.get("/health/live")
async def live() -> dict[str, str]:
    """Asks nothing of the database, since a restart would not mend that."""
    return {"status": "alive"}


@router.get("/health/ready")
async def ready(memory: Engine, limits: Limits) -> Response:
    return await answer(limits.health, memory.health)


@router.get("/metrics")
async def metrics(request: Request, limits: Limits) -> Response:
    registry = request.app.state.metrics.registry
    text = await to_thread.run_sync(generate_latest, registry, limiter=limits.metrics)
    return Response(text, media_type=CONTENT_TYPE_LATEST)
