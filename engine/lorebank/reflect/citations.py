"""Hold an answer to what the LLM was really shown."""

import re
from collections.abc import Sequence

from lorebank.reflect.consult import Summary
from lorebank.reflect.evidence import as_memories
from lorebank.reflect.prompt import Entry
from lorebank.types.memory import Memory

_MARKER = re.compile(r" \[(\d{1,3}(?:, ?\d{1,3})*)\]")


def picked(entries: Sequence[Entry], numbers: Sequence[int]) -> list[Entry]:
    """The entries with these numbers. An invented number picks nothing."""
    return [entries[n - 1] for n in dict.fromkeys(numbers) if 1 <= n <= len(entries)]


def cited(entries: Sequence[Entry], numbers: Sequence[int]) -> list[Memory]:
    """To cite a mental model is to cite the memories that it does."""
    groups = (e.cited if isinstance(e, Summary) else [e] for e in picked(entries, numbers))
    return as_memories(memory for group in groups for memory in group)


def unmarked(answer: str, numbers: Sequence[int]) -> str:
    """The answer without markers such as "[2]": the caller never sees the prompt's numbers."""

    def kept(marker: re.Match[str]) -> str:
        return "" if {int(n) for n in marker[1].split(",")} <= set(numbers) else marker[0]

    return _MARKER.sub(kept, answer).strip()
