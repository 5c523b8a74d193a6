"""Ids and hashes."""

import hashlib
import json
from typing import Any
from uuid import UUID

from uuid_utils import uuid7


def new_id() -> str:
    """Ids sort in the order that they were made, which keeps new index entries together."""
    return str(uuid7())


def as_id(text: str) -> str | None:
    """A caller's id as it is stored, or None if nothing can have that id."""
    try:
        return str(UUID(text))
    except ValueError:
        return None


def hash64(*parts: Any) -> int:
    """A stable hash that fits a bigint."""
    digest = hashlib.blake2b(json.dumps(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "big", signed=True)
