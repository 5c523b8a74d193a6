"""Figures for monitoring."""

from lorebank.types.fields import Reply
from lorebank.types.memory import TokenUsage


class Activity(Reply):
    operations: dict[str, int]
    """How many are `pending` and `processing`, in all banks. Empty while the database is down."""
    usage: TokenUsage
    """What the LLM has billed this process."""
    degraded_recalls: int
    """This process's recalls that had to do without a model."""
