"""What of an agent's answer is worth saving."""

import re
from collections.abc import Iterable

# A shorter memory, such as "Approved.", may well be said again as news.
_SHORTEST_ECHO = 20
_BULLET = r"[ \t]*(?:(?:[-*•]|\d+\.) +)?(?:\d{4}-\d\d-\d\d(?: outdated)?: )?"
_REASONING = re.compile(r"\A\s*(?:Thought:.*?)?Final Answer:", re.S)
_REPORT = re.compile(
    r"Task: (?P<task>.*?)\nAgent: .*?\nExpected result: .*?\nResult: (?P<answer>.*)"
    r"|Input: (?P<input>.*?)\nAgent: .*?\nResult: (?P<reply>.*)",
    re.S,
)


def task_and_answer(report: str) -> tuple[str | None, str]:
    """Split the report that CrewAI writes of a finished task. Other text has no task."""
    parts = _REPORT.fullmatch(report)
    if not parts:
        return None, report
    return parts["task"] or parts["input"], parts["answer"] or parts["reply"] or ""


def without_reasoning(answer: str) -> str:
    return _REASONING.sub("", answer).strip()


def without_echoes(text: str, recalled: Iterable[str]) -> str:
    """Drop each recalled memory that stands on lines of its own. A quotation in a line stays."""
    for memory in sorted(recalled, key=len, reverse=True):
        words = memory.split()
        if len(memory) >= _SHORTEST_ECHO and words:
            echo = r"\s+".join(map(re.escape, words))
            text = re.sub(rf"^{_BULLET}{echo}[ \t]*$\n?", "", text, flags=re.M)
    return text.strip()
