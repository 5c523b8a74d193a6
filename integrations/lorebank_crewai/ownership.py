"""Which banks are a crew's.

An id cannot tell: `sales-eu` may be an agent's bank or another crew. So a bank is given a name on
the server, where any process can see it: `crew:sales`, or `crew:sales/eu` for an agent's. No id
holds a slash.
"""

from contextlib import suppress

from lorebank_client import AccessError, Client, ConflictError, NotFoundError
from lorebank_crewai.roles import normal

_MARK = "crew:"
_LONGEST_NAME = 256


def name_of(client: Client, bank_id: str) -> str | None:
    """None if there is no such bank. One that nobody has named goes by its id."""
    with suppress(NotFoundError):
        return client.banks.get(bank_id).name
    return None


def refuse_foreign(crew_id: str, bank_id: str, name: str | None) -> None:
    if not name or name == bank_id or not name.startswith(_MARK):
        return
    if (owner := name.removeprefix(_MARK).partition("/")[0]) != crew_id:
        raise ConflictError(
            f"the bank {bank_id!r} belongs to the crew {owner!r}; give the crew {crew_id!r} "
            "another bank_id, or a bank_resolver"
        )


def claim(client: Client, crew_id: str, bank_id: str, role: str | None) -> None:
    """Mark a bank as the crew's shared one, or with a role as an agent's."""
    name = _MARK + crew_id + ("" if role is None else f"/{normal(role)}")
    if len(_MARK + crew_id) < _LONGEST_NAME:  # a cut id would be another crew's
        with suppress(AccessError):  # a key that may not change settings can still save
            client.banks.put(bank_id, name=name[:_LONGEST_NAME])


def claimed(client: Client, crew_id: str) -> list[str]:
    """The banks of the crew's agents."""
    mark, offset = f"{_MARK}{crew_id}/", 0
    found: list[str] = []
    while page := client.banks.list(q=mark, offset=offset).banks:
        found += [bank.bank_id for bank in page if bank.name.startswith(mark)]
        offset += len(page)
    return found
