"""Get an error out of `kickoff`, although CrewAI swallows those of memories and tools."""

from dataclasses import dataclass
from typing import Any, NoReturn

from crewai import Crew


@dataclass(frozen=True, eq=False)
class _Halt:
    crew: Crew
    error: Exception
    replaced: Any

    def __call__(self, _output: object) -> NoReturn:
        self.crew.task_callback = self.replaced
        raise self.error


def halt(crew: Crew, error: Exception) -> None:
    """Raise the error once, as the running task ends. Errors of a task callback do get out."""
    if not isinstance(crew.task_callback, _Halt):
        crew.task_callback = _Halt(crew, error, crew.task_callback)
