"""What every strategy is given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlalchemy import Connection, Executable

from lorebank.recall.budgets import Effort
from lorebank.recall.meaning import Meaning
from lorebank.recall.query import Query
from lorebank.recall.survey import Survey
from lorebank.store.scope import Scope
from lorebank.store.sql import Records
from lorebank.store.vectors import Space, as_literal


@dataclass(frozen=True)
class Probe:
    """One query, put to one bank."""

    connection: Connection
    scope: Scope
    query: Query
    bank: Survey
    effort: Effort
    meaning: Meaning | None
    """None if the semantic strategy is off."""

    @property
    def space(self) -> Space | None:
        return self.meaning.space if self.meaning else None

    @cached_property
    def _vector(self) -> str | None:
        return as_literal(self.meaning.vector) if self.meaning else None

    def run(self, build: Callable[..., Executable], *shape: Any, **values: Any) -> Records:
        return self.scope.run(self.connection, build, *shape, vector=self._vector, **values)
