"""Retain, recall and reflect against a model of your choice.

    LOREBANK_TEST_LLM_BASE_URL=http://127.0.0.1:11434/v1 LOREBANK_TEST_LLM_MODEL=qwen3 \
        pytest -s tests/test_real_llm.py
"""

import os

import pytest

from lorebank import Lorebank
from support import sql

SETTINGS = {
    f"llm_{name}": os.environ.get(f"LOREBANK_TEST_LLM_{name.upper()}") or None
    for name in ("base_url", "api_key", "model")
}
LINES = [
    "Ines: I moved my bakery to Porto last March.",
    "Tobin: I repaired the bakery's oven yesterday.",
    "Ines: Thanks! We now open at six every morning.",
]
QUESTION = "Who repaired the oven?"


@pytest.mark.skipif(
    not (SETTINGS["llm_model"] and (SETTINGS["llm_base_url"] or SETTINGS["llm_api_key"])),
    reason="to try a real LLM, set LOREBANK_TEST_LLM_MODEL, and LOREBANK_TEST_LLM_BASE_URL "
    "or LOREBANK_TEST_LLM_API_KEY",
)
def test_a_real_model_extracts_facts_and_answers_from_them(new_database, bank):
    with Lorebank(database_url=new_database(), worker=False, llm_timeout=600, **SETTINGS) as memory:
        retained = memory.retain(bank, LINES, timestamp="2024-06-12T09:00Z")
        facts = sql(
            memory,
            "SELECT text, speaker, (occurred_start AT TIME ZONE 'UTC')::date FROM memories "
            "WHERE origin = 'extracted' ORDER BY id",
        )
        print("\nFacts:")
        for text, speaker, day in facts:
            print(f"  {text} (said by {speaker}; happened: {day or 'undated'})")
        print(f"Retain's usage: {retained.usage}")
        assert retained.extraction == "completed", retained.detail
        assert facts

        best = memory.recall(bank, QUESTION).results[0]
        print(f"Question: {QUESTION}\nRecalled first: {best.text}")
        assert "oven" in best.text

        answer = memory.reflect(bank, QUESTION, budget="low")
        print(f"Answer: {answer.text}\nReflect's usage: {answer.usage}")
        assert answer.usage.calls
        assert "Tobin" in answer.text
