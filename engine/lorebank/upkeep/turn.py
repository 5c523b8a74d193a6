"""A turn at writing a bank."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from sqlalchemy import Connection

from lorebank.errors import NotFoundError
from lorebank.services import Services
from lorebank.store import banks

Turn = Callable[[], AbstractContextManager[Connection]]
"""Opens a transaction that holds a bank's lock, as `Run.write` does."""


@contextmanager
def bank_turn(services: Services, bank_id: str, *, undo: bool = False) -> Iterator[Connection]:
    """With `undo`, whatever was written is rolled back: a preview is the real thing, undone."""
    with services.database.write() as connection:
        if not banks.lock(connection, bank_id):
            raise NotFoundError(f"there is no bank {bank_id!r}")
        yield connection
        if undo:
            connection.rollback()
