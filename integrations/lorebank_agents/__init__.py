"""Memory for the OpenAI Agents SDK."""

from importlib.util import find_spec

if find_spec("agents") is None:
    raise ImportError("lorebank_agents needs the Agents SDK: install lorebank-client[agents]")

from lorebank_agents.memory import LorebankMemory

__all__ = ["LorebankMemory"]
