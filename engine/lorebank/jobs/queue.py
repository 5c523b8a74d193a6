"""Jobs on procrastinate. A job only says that an operation wants a turn; it holds no text."""

from enum import StrEnum

import procrastinate
from procrastinate.exceptions import ConnectorException
from sqlalchemy import Connection, func, select

from lorebank.store.tables import operations

TASK = "lorebank.operation"
_PRIORITY_LEVELS = 100

# Never opened: every job is written on the connection of the transaction that it belongs to.
_app = procrastinate.App(connector=procrastinate.SyncPsycopgConnector())


class Lane(StrEnum):
    """Each lane has workers of its own, so that text becomes searchable ahead of any LLM work."""

    QUICK = "quick"
    LLM = "llm"


def enqueue(
    connection: Connection, bank_id: str, operation_id: str, lane: Lane, delay: float = 0
) -> None:
    """The more of a bank's operations wait, the further back its next one starts."""
    waiting = select(operations.c.id).where(
        operations.c.bank_id == bank_id, operations.c.status == "pending"
    )
    ahead = connection.scalar(
        select(func.count()).select_from(waiting.limit(_PRIORITY_LEVELS).subquery())
    )
    job = _app.configure_task(
        TASK,
        queue=lane.value,
        priority=-(ahead or 0),
        schedule_in={"milliseconds": round(1000 * delay)},
        connection=connection.connection.driver_connection,
    )
    try:
        job.defer(bank_id=bank_id, operation_id=operation_id)
    except ConnectorException as error:  # psycopg's own error is the one that `Database` knows
        raise error.__cause__ or error from None
