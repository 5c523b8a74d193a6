"""From an agent's role to its bank's id, and to the options that were given by role."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import TypeVar

T = TypeVar("T")

_LONGEST = 60
_WORD = r"[^\W_]+"
_PLAIN = re.compile(rf"(?!\d){_WORD}( {_WORD})*")


def normal(role: str) -> str:
    """Case and spacing do not tell roles apart, as they do not when CrewAI delegates."""
    return " ".join(unicodedata.normalize("NFC", role).lower().split())


def agent_bank(bank_id: str, role: str) -> str:
    """Such as `crew-researcher` or `crew-senior_editor`.

    The role's part has no hyphen, so it cannot be mistaken for the end of another crew's id. A role
    that its words alone do not identify, such as "C++ expert" beside "C# expert", gets a hash too.
    """
    role = normal(role)
    words = "_".join(re.findall(_WORD, role))
    if _PLAIN.fullmatch(role) and len(role) <= _LONGEST:
        return f"{bank_id}-{words}"
    digest = hashlib.sha256(role.encode(errors="surrogatepass")).hexdigest()
    return f"{bank_id}-{words[:_LONGEST]}.{digest[:10]}"


def for_role(options: Mapping[str, T], spellings: Iterable[str]) -> T | None:
    by_role = {normal(role): value for role, value in options.items()}
    return next((by_role[role] for role in map(normal, spellings) if role in by_role), None)
