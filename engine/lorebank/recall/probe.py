"""What every strategy is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Executable

from lorebank.recall.budgets import Effort
from lorebank.recall.query import Query
from lorebank.recall.survey import Survey
from lorebank.store.scope import Scope
from lorebank.store.sql import Records
from lorebank.store.vectors import Space


@dataclass(frozen=True)
class Probe:
    """One query, put to one bank."""

    connection: Connection
    scope: Scope
    query: Query
    bank: Survey
    effort: Effort
    space: Space
    vector: str | None
    """The query's embedding as a literal; None if the semantic strategy is off."""

    def run(self, build: Callable[..., Executable], *shape: Any, **values: Any) -> Records:
        return self.scope.run(self.connection, build, *shape, vector=self.vector, **values)
