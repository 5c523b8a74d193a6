"""What this process keeps between calls. CrewAI copies memories and tools, so they cannot."""

import time
import weakref
from collections.abc import Iterable

from crewai.agents.agent_builder.base_agent import BaseAgent

from lorebank_client import Client, NotFoundError

_PATIENCE_SECONDS = 30.0
_POLL_SECONDS = 0.1

_recalled: dict[int, set[str]] = {}
_indexing: set[tuple[str, str, str]] = set()  # server, bank, operation


def recalled_by(agent: BaseAgent | None) -> set[str]:
    """The texts that an agent has been shown in its running task, to read or to change."""
    if agent is None:
        return set()
    if id(agent) not in _recalled:
        weakref.finalize(agent, _recalled.pop, id(agent), None)
    return _recalled.setdefault(id(agent), set())


def note_indexing(client: Client, bank_id: str, operation_id: str) -> None:
    """A long text is durable, and not yet searchable."""
    _indexing.add((client.url, bank_id, operation_id))


def await_indexing(client: Client, bank_ids: Iterable[str]) -> None:
    """Let a search find what was saved before it. The server's LLM is not waited for."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    wanted = {(client.url, bank_id) for bank_id in bank_ids}
    for save in [each for each in _indexing.copy() if each[:2] in wanted]:
        while _is_indexing(client, *save[1:]) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        _indexing.discard(save)


def _is_indexing(client: Client, bank_id: str, operation_id: str) -> bool:
    try:
        operation = client.operations.get(bank_id, operation_id)
    except NotFoundError:
        return False
    running = operation.status in ("pending", "processing")
    return running and bool(operation.progress and operation.progress.detail.get("index"))
