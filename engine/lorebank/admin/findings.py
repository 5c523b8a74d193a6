"""What a check found."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    subject: str
    verdict: Literal["ok", "warning", "problem"]
    detail: str
    """What was found and, unless it is ok, what to do."""
