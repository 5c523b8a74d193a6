"""What of an agent's answer is worth saving."""

import re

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
