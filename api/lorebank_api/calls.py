"""How routes reach the engine: which instance, and on which threads."""

from asyncio import Semaphore
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar
from weakref import WeakValueDictionary

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, Request, Response
from pydantic import BaseModel

from lorebank import Lorebank
from lorebank.types import Grant

T = TypeVar("T")


@dataclass(frozen=True)
class Threads:
    """Each kind of call waits only behind its own kind. Plain `def` routes have anyio's 40."""

    _llm: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(32))
    recall: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(16))
    keys: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(16))
    health: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(2))
    metrics: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(1))
    _shares: WeakValueDictionary[str, Semaphore] = field(default_factory=WeakValueDictionary)

    async def wait_for_llm(self, bank_id: str, call: Callable[..., T], *arguments: Any) -> T:
        """A bank's flood waits for its own share first, and leaves threads for other banks."""
        async with self._shares.setdefault(bank_id, Semaphore(24)):
            return await to_thread.run_sync(call, *arguments, limiter=self._llm)


async def _engine(request: Request) -> Lorebank:
    memory: Lorebank = request.app.state.memory
    return memory


async def _threads(request: Request) -> Threads:
    threads: Threads = request.app.state.threads
    return threads


async def _caller(request: Request) -> Grant:
    caller: Grant = request.state.caller
    return caller


Caller = Annotated[Grant, Depends(_caller)]
Engine = Annotated[Lorebank, Depends(_engine)]
Limits = Annotated[Threads, Depends(_threads)]


async def answer(
    limit: CapacityLimiter | None, call: Callable[..., BaseModel], *arguments: Any
) -> Response:
    """Make a call on a thread under this limit, and send its reply."""
    return as_json(await to_thread.run_sync(call, *arguments, limiter=limit))


def as_json(reply: BaseModel) -> Response:
    """With no second validation."""
    return Response(reply.model_dump_json(by_alias=True), media_type="application/json")
