"""Lorebank's Python client."""

from lorebank_client.client import AsyncClient, Client
from lorebank_client.errors import (
    AccessError,
    ConflictError,
    InvalidInputError,
    LorebankError,
    NotFoundError,
    UnavailableError,
)
from lorebank_client.prompt import render
from lorebank_client.server import configure

__all__ = [
    "AccessError",
    "AsyncClient",
    "Client",
    "ConflictError",
    "InvalidInputError",
    "LorebankError",
    "NotFoundError",
    "UnavailableError",
    "configure",
    "render",
]
