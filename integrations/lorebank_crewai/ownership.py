"""Which banks are a crew's.

An id cannot tell: `crew-eu` may be an agent's bank or another crew. So an agent's bank is given the
name `<crew's bank>/<role>` on the server, where any process can see it. No id holds a slash.
"""

from contextlib import suppress

from lorebank_client import AccessError, Client, NotFoundError
from lorebank_crewai.roles import agent_bank, normal

_LONGEST_NAME = 256


def claim(client: Client, crew_id: str, bank_id: str, role: str) -> None:
    """Mark a bank as the crew's, unless it was there before under an id of the user's choosing."""
    with suppress(AccessError):  # a key that may not change settings can still save
        with suppress(NotFoundError):
            named = client.banks.get(bank_id).name != bank_id
            if named or bank_id != agent_bank(crew_id, role):
                return
        client.banks.put(bank_id, name=f"{crew_id}/{normal(role)}"[:_LONGEST_NAME])


def claimed(client: Client, crew_id: str) -> list[str]:
    mark, offset = f"{crew_id}/", 0
    found: list[str] = []
    while page := client.banks.list(q=mark, offset=offset).banks:
        found += [bank.bank_id for bank in page if bank.name.startswith(mark)]
        offset += len(page)
    return found
