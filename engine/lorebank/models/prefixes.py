"""What an embedding model expects before a query and before a passage."""

import re
from collections.abc import Mapping

_E5 = re.compile(r"(?<![a-z0-9])e5-(small|base|large)(?!.*instruct)", re.I)


def prefixes(name: str, prompts: Mapping[str, str], default: str = "") -> tuple[str, str]:
    """The model's own prompts. The E5 family needs prefixes and does not declare them."""
    query = prompts.get("query") or default
    passage = prompts.get("document") or prompts.get("passage") or prompts.get("corpus") or default
    if not (query or passage) and _E5.search(name):
        return "query: ", "passage: "
    return query, passage
