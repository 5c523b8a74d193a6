"""Lorebank as a crew's memory.

CrewAI replaced its memory in 1.10. From then on, use `LorebankMemory`; before, `LorebankStorage`
and `LorebankExternalMemory`. The tools work with both generations.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from lorebank_crewai.generation import require
from lorebank_crewai.tools import LorebankReflectTool, LorebankSaveTool, LorebankSearchTool

if TYPE_CHECKING:
    from lorebank_crewai.external import LorebankExternalMemory as LorebankExternalMemory
    from lorebank_crewai.external import LorebankStorage as LorebankStorage
    from lorebank_crewai.memory import LorebankMemory as LorebankMemory

__all__ = ["LorebankReflectTool", "LorebankSaveTool", "LorebankSearchTool"]

_MODULES = {
    "LorebankMemory": "memory",
    "LorebankStorage": "external",
    "LorebankExternalMemory": "external",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> type:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        require(name, unified=_MODULES[name] == "memory")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
