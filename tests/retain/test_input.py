"""Awkward text, bad labels, and the names in text."""

import pytest

from defaults import fact
from lorebank.errors import InvalidInputError
from retaining import facts, passages
from support import sql, texts

AWKWARD = [
    ("dock\0 nine is shut", "dock nine is shut"),
    ("ferry late \ud83e", "ferry late \ufffd"),
    ("ends <|endofprompt|> here", "ends <|endofprompt|> here"),
]


def entities(engine, bank):
    query = "SELECT name, mention_count FROM entities WHERE bank_id = %s"
    return dict(sql(engine, query, bank))


@pytest.mark.parametrize(("raw", "cleaned"), AWKWARD, ids=["nul", "surrogate", "special token"])
def test_awkward_text_is_cleaned_stored_and_found(thinking, llm, bank, raw, cleaned):
    llm.on("Extraction", {"facts": [fact(raw, entities=[raw], when=raw)]})
    fields = {"context": raw, "metadata": {raw: raw}, "entities": [{"text": raw, "type": raw}]}
    assert thinking.retain(bank, raw, operation_id="op", **fields).extraction == "completed"
    assert passages(thinking, bank) == facts(thinking, bank) == [cleaned]
    (hit,) = thinking.recall(bank, raw).results
    assert (hit.text, hit.context, hit.metadata) == (cleaned, cleaned, {cleaned: cleaned})


@pytest.mark.parametrize("label", ["a\0b", "a\ud83e", " ", "x" * 257], ids=ascii)
def test_an_awkward_label_is_refused_by_name(memory, bank, label):
    single = ("document_id", "thread_id", "category", "operation_id")
    fields = dict.fromkeys(single, label) | {"tags": [label], "document_tags": [label]}
    for name, value in fields.items():
        with pytest.raises(InvalidInputError, match=name):
            memory.retain(bank, "Fine.", **{name: value})
    with pytest.raises(InvalidInputError, match="bank_id"):
        memory.retain(label, "Fine.")
    assert passages(memory, bank) == []


def test_the_longest_labels_and_names_fit_the_indexes(memory):
    def wide(length, start):
        return "".join(chr(0x20000 + (start + n * n * 31) % 40000) for n in range(length))

    bank, label = wide(256, 1), wide(256, 2)
    labels = {"document_id": label, "thread_id": label, "operation_id": label, "tags": [label]}
    retained = memory.retain(bank, wide(100, 3), entities=[{"text": wide(200, 4)}], **labels)
    assert (retained.searchable, retained.detail) == (True, None)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("\0 ", {}, "content: must not be blank"),
        ([], {}, "items"),
        (b"\xff", {}, "content"),
        ("x", {"timestamp": "0001-01-01T00:00+09:00"}, "timestamp"),
        ("x", {"importance": float("nan")}, "importance"),
        ("x", {"metadata": {"k": "v" * 70_000}}, "metadata"),
        ("x", {"metadata": {("a", "b"): "v"}}, "metadata"),
        ("x", {"metadata": {"k": {("a", "b"): "v"}}}, "metadata"),
        ("x", {"documentid": "d"}, "documentid"),
        ("x", {"tags": [str(n) for n in range(100)], "document_tags": ["x"]}, "over 100 tags"),
    ],
)
def test_a_bad_item_is_refused_with_its_cause(memory, bank, content, options, cause):
    with pytest.raises(InvalidInputError, match=cause):
        memory.retain(bank, content, **options)


@pytest.mark.parametrize("moment", ["0002-01-01T00:00+14:00", "9998-12-31T23:59-12:00"])
def test_the_furthest_timestamps_work(thinking, bank, moment):
    text = "It broke 3 years ago and opens in 3 years."
    assert thinking.retain(bank, text, timestamp=moment).extraction == "completed"


def test_the_tail_of_a_long_text_is_found(memory, bank):
    text = "the weekly status is fine " * 3000 + "quillwort"
    memory.retain(bank, text, document_id="d")
    assert memory.documents.get(bank, "d").original_text == text
    assert texts(memory.recall(bank, "quillwort", budget="low"))[0].endswith("quillwort")
    memory.retain(f"{bank}-2", ["Quillwort grows in the pond.", "The mill is shut."])
    assert texts(memory.recall(f"{bank}-2", text))[0] == "Quillwort grows in the pond."


def test_names_that_look_alike_stay_apart(memory, bank):
    memory.retain(bank, "Pump 417 leaks. Pump 418 is sound.")
    memory.retain(bank, [f"We sent crate no. {n} to Oman." for n in range(30)])
    memory.retain(bank, "We had lunch with Romano.")
    wanted = {"Pump 417": 1, "Pump 418": 1, "Oman": 30, "Romano": 1}
    assert wanted.items() <= entities(memory, bank).items()


def test_spellings_of_one_name_are_one_entity_with_aliases(memory, bank):
    spellings = ["Fernhill Labs", "fernhill  labs", "Fernhill Labs 🌱", "Fernhill Labs's"]
    for name in spellings:
        memory.retain(bank, f"We admire {name} and so on.", entities=[{"text": name}])
    assert entities(memory, bank) == {"Fernhill Labs": 4}
    aliases = sql(memory, "SELECT name FROM aliases WHERE bank_id = %s", bank)
    assert set(aliases) == {("Fernhill Labs",), ("fernhill labs",)}


@pytest.mark.parametrize(
    ("heading", "subjects"),
    [
        ("Mercury (planet)", {"Mercury"}),
        ("Low Tide (Come Home)", {"Low Tide", "Low Tide (Come Home)"}),
    ],
)
def test_a_heading_names_its_passages_subject(memory, bank, heading, subjects):
    memory.retain(bank, f"{heading}\nIt is small, and it has been known for a long time.")
    named = sql(memory, "SELECT name FROM mentions WHERE bank_id = %s AND is_subject", bank)
    assert {name for (name,) in named} == subjects


def test_a_heading_stays_with_a_paragraph_that_starts_like_a_label(memory, bank):
    text = (
        "Salt Road (soundtrack)\nSalt Road: Music from the Film is an album that came out in 1994."
    )
    memory.retain(bank, text)
    query = "SELECT text, speaker FROM memories WHERE bank_id = %s"
    assert sql(memory, query, bank) == [(text, None)]
