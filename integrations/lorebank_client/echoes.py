"""Recalled memories that an agent has only repeated."""

import re
from collections.abc import Iterable

# A shorter memory, such as "Approved.", may well be said again as news.
_SHORTEST_ECHO = 20
_BULLET = r"[ \t]*(?:(?:[-*•]|\d+\.) +)?(?:\d{4}-\d\d-\d\d(?: outdated)?: )?"


def without_echoes(text: str, recalled: Iterable[str]) -> str:
    """Drop each recalled memory that stands on lines of its own. A quotation in a line stays."""
    for memory in sorted(recalled, key=len, reverse=True):
        words = memory.split()
        if len(memory) >= _SHORTEST_ECHO and words:
            echo = r"\s+".join(map(re.escape, words))
            text = re.sub(rf"^{_BULLET}{echo}[ \t]*$\n?", "", text, flags=re.M)
    return text.strip()
