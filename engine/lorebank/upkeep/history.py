"""The versions of a memory: what it superseded, and what superseded it."""

from collections.abc import Collection

from sqlalchemy import Connection

from lorebank.errors import NotFoundError
from lorebank.services import Services
from lorebank.store import chains, grounds
from lorebank.store.ids import as_id
from lorebank.store.reading import loaded, whole
from lorebank.store.scope import Conditions
from lorebank.store.sql import BANK, Record, among
from lorebank.store.tables import memories
from lorebank.types.filters import Filter
from lorebank.types.memory import Memory


def history(services: Services, bank_id: str, memory_id: str) -> list[Memory]:
    """The chain that the memory is in, oldest first."""
    with services.database.read() as connection:
        row = original(connection, bank_id, memory_id)
        earlier = {link.old_id for link in chains.backward(connection, bank_id, [row.id])}
        later = {link.new_id for link in chains.onward(connection, bank_id, [row.id])}
        found = read(connection, bank_id, {row.id, *earlier, *later})
    # A fact also ends the observations on it, and an observation is ended by facts.
    belief = row.origin == "consolidated"
    versions = [each for each in found if (each.origin == "consolidated") == belief]
    return [each for each in versions if each.id not in earlier or each.origin == row.origin]


def original(connection: Connection, bank_id: str, memory_id: str) -> Record:
    """The memory's row; for an echo, that of the memory which it repeats and shares the fate of."""
    key = as_id(memory_id)
    if not (key and (row := grounds.rows(connection, bank_id, [key]).get(key))):
        raise NotFoundError(f"there is no memory {memory_id!r} in the bank {bank_id!r}")
    return original(connection, bank_id, row.echo_of) if row.echo_of else row


def read(connection: Connection, bank_id: str, ids: Collection[str]) -> list[Memory]:
    """These memories, superseded or not, in the order that they ended."""
    wanted = whole(Conditions(Filter(include_superseded=True))).where(
        memories.c.bank_id == BANK, among(memories.c.id, ids)
    )
    found = [loaded(row).memory for row in connection.execute(wanted, {"bank": bank_id})]
    return sorted(
        found,
        key=lambda m: (
            not m.superseded_at,
            m.superseded_at or m.mentioned_at,
            m.mentioned_at,
            m.id,
        ),
    )
