"""Which of CrewAI's two memory systems is installed."""

from importlib.util import find_spec

import crewai

UNIFIED = find_spec("crewai.memory.unified_memory") is not None


def require(name: str, *, unified: bool) -> None:
    """Refuse a class of the other generation, which CrewAI might accept and then ignore."""
    if unified == UNIFIED:
        return
    needs = "1.10 or later" if unified else "1.9 or earlier"
    instead = (
        "Crew(memory=LorebankMemory(bank_id=...))"
        if UNIFIED
        else "Crew(external_memory=ExternalMemory(storage=LorebankStorage(bank_id=...)))"
    )
    raise ImportError(
        f"{name} is for CrewAI {needs}, and {crewai.__version__} is installed. Use {instead}."
    )
