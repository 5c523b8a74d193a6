"""What this process keeps between calls. CrewAI copies memories and tools, so they cannot."""

import weakref

from crewai.agents.agent_builder.base_agent import BaseAgent

_recalled: dict[int, set[str]] = {}


def recalled_by(agent: BaseAgent | None) -> set[str]:
    """The texts that an agent has been shown in its running task, to read or to change."""
    if agent is None:
        return set()
    if id(agent) not in _recalled:
        weakref.finalize(agent, _recalled.pop, id(agent), None)
    return _recalled.setdefault(id(agent), set())
