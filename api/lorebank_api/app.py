"""The HTTP application."""

from importlib.metadata import version

from fastapi import FastAPI

from lorebank import Lorebank
from lorebank_api.calls import Threads
from lorebank_api.errors import DOCUMENTED, handle_errors
from lorebank_api.routes import (
    banks,
    change,
    directives,
    documents,
    entities,
    forgetting,
    mcp,
    memories,
    mental_models,
    moving,
    operations,
    repairs,
    server,
)
from lorebank_api.urls import CheckedURLs

ROUTERS = (
    memories.router,
    change.router,
    banks.router,
    documents.router,
    entities.router,
    mental_models.router,
    directives.router,
    repairs.router,
    forgetting.router,
    moving.router,
    operations.router,
    server.router,
    mcp.router,
)


def create_app(memory: Lorebank) -> FastAPI:
    """An app that serves this engine. Closing the engine is left to the caller."""
    app = FastAPI(
        title="Lorebank",
        summary="Long-term memory for AI agents, on Postgres",
        version=version("lorebank"),
        responses=DOCUMENTED,
        redoc_url=None,
        redirect_slashes=False,  # or a DELETE with an empty id would be sent on to its parent
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.memory, app.state.threads = memory, Threads()
    handle_errors(app)
    app.add_middleware(CheckedURLs)
    for router in ROUTERS:
        app.include_router(router)
    return app
