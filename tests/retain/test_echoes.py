"""Text that only repeats a memory adds no fact."""

import pytest

from retaining import asked, extractions, facts, passages
from support import eventually, texts

ORDERS = "Orders ship from Bay C"


def test_saving_what_was_recalled_adds_no_fact(thinking, llm, bank):
    thinking.retain(bank, ORDERS)
    for _ in range(20):
        thinking.retain(bank, texts(thinking.recall(bank, "Where do orders ship?", budget="low")))
    assert facts(thinking, bank) == [ORDERS]
    assert len(extractions(llm)) == 1
    assert texts(thinking.recall(bank, "Where do orders ship?", budget="low")) == [ORDERS]


def test_the_block_of_recalled_memories_is_left_out(thinking, llm, bank):
    block = f"<lorebank-memories>\n- {ORDERS}\n\n- Returns go to Bay D\n</lorebank-memories>"
    assert thinking.retain(bank, block).extraction == "completed"
    thinking.retain(bank, f"The mill is shut.{block}The ferry is late.\n\n{block}")
    assert asked(llm) == [["The mill is shut.\nThe ferry is late."]]
    assert passages(thinking, bank) == asked(llm)[0]


def test_a_block_that_never_ends_hides_nothing(memory, bank):
    memory.retain(bank, "<lorebank-memories> is a tag. <lorebank-memories>x</lorebank-memories>")
    assert passages(memory, bank) == ["<lorebank-memories> is a tag."]


@pytest.mark.parametrize(
    ("text", "first", "second"),
    [
        (ORDERS, {"tags": ["a"]}, {"tags": ["b"]}),
        (ORDERS, {"timestamp": "2024-01-01"}, {"timestamp": "2024-04-01"}),
        (ORDERS, {"extract": False}, {}),
        (ORDERS, {"expires_at": "2020-01-01"}, {}),
        ("Tom: yes", {}, {}),
        ("yes", {"thread_id": "t"}, {"thread_id": "t"}),
    ],
)
def test_the_same_words_can_be_news(thinking, llm, bank, text, first, second):
    thinking.retain(bank, text, **first)
    before = len(extractions(llm))
    thinking.retain(bank, text, **second)
    assert asked(llm)[before:] == [[text]]


def test_an_echo_is_extracted_when_its_original_goes(thinking, bank):
    thinking.retain(bank, ORDERS, document_id="original")
    thinking.retain(bank, ORDERS, document_id="echo")
    thinking.retain(bank, "The mill is shut.", document_id="original")
    eventually(lambda: ORDERS in facts(thinking, bank))


def test_an_echo_is_extracted_when_it_gets_tags_of_its_own(thinking, bank):
    thinking.retain(bank, ORDERS)
    thinking.retain(bank, ORDERS, document_id="echo")
    thinking.documents.retag(bank, "echo", ["b"])
    eventually(lambda: facts(thinking, bank) == [ORDERS] * 2)


def test_a_copy_with_a_bullet_takes_no_second_slot(memory, bank):
    memory.retain(bank, [ORDERS, f"- {ORDERS}."])
    assert len(memory.recall(bank, "Where do orders ship?", budget="low").results) == 1
