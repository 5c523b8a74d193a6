"""Lorebank's memories as the records of CrewAI 1.10 and later."""

from datetime import timezone

from crewai.memory.types import MemoryMatch, MemoryRecord
from pydantic import Field

from lorebank_client import InvalidInputError
from lorebank_client.replies import Hit, ListedMemory, Memory
from lorebank_crewai.access import dated

# CrewAI's importance runs from 0 to 1 around 0.5, and Lorebank's from 0.1 to 3 around 1.
_SCALE = 2
_LEAST = 0.1


class Match(MemoryMatch):
    line: str = Field(exclude=True)

    def format(self) -> str:
        """The stock form has no date, and prints all the metadata into the prompt."""
        return f"- {self.line}"


def match_of(hit: Hit) -> MemoryMatch:
    return Match(record=record_of(hit), score=hit.score, line=dated(hit))


def record_of(memory: Hit | ListedMemory | Memory) -> MemoryRecord:
    return MemoryRecord(
        id=memory.id,
        content=memory.text,
        categories=[memory.category] if memory.category else [],
        metadata=memory.metadata,
        importance=min(1, memory.importance / _SCALE),
        created_at=memory.mentioned_at.astimezone(timezone.utc).replace(tzinfo=None),
    )


def importance_of(theirs: float | None) -> float | None:
    if theirs is not None and not 0 <= theirs <= 1:
        raise InvalidInputError("importance: must lie between 0 and 1")
    return None if theirs is None else max(_LEAST, theirs * _SCALE)
