"""schemathesis, on the OpenAPI spec. LOREBANK_TEST_EXAMPLES makes the run longer."""

import os
from collections import Counter
from contextlib import suppress
from unittest import SkipTest

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode

EXAMPLES = int(os.environ.get("LOREBANK_TEST_EXAMPLES", "3"))
MODES = list(GenerationMode) if EXAMPLES > 3 else [GenerationMode.POSITIVE]


@schemathesis.serializer("application/x-ndjson")
def as_bytes(context, value):
    return str(value).encode(errors="replace")


def things_in(memory, bank):
    """Made-up ids name nothing, so that alone they would get no further than a 404."""
    item = {"content": "Mira Lind met Oskar in Bergen.", "document_id": "notes"}
    return {
        "bank_id": bank,
        "document_id": "notes",
        "operation_id": memory.retain(bank, item).operation_id,
        "memory_id": memory.memories.list(bank).items[0].id,
        "entity_id": memory.entities.list(bank).items[0].id,
        "directive_id": memory.directives.create(bank, "tone", "Be brief.").id,
        "model_id": memory.mental_models.create(bank, "who", "Who met?").mental_model_id,
    }


def replies_to(operation, mode, url, headers, things):
    replies = []

    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(generation_mode=mode), st.integers(0, 3))
    def send(case, made_up):
        if made_up < 3:
            case.path_parameters = {name: things.get(name, "x") for name in case.path_parameters}
        reply = case.call(base_url=url, headers=headers)
        replies.append((reply.status_code, operation.label, reply.text[:200], str(case.body)[:300]))

    with suppress(Unsatisfiable, SkipTest):  # some routes can be sent nothing wrong
        send()
    return replies


def test_no_request_made_from_the_spec_fails_the_server(memory, url, http, key, bank):
    schema, headers = schemathesis.openapi.from_dict(http.get("/openapi.json").json()), key("admin")
    operations, replies = [each.ok() for each in schema.get_all_operations()], []
    for number, operation in enumerate(operations):
        things = things_in(memory, f"{bank}-{number}")
        for mode in MODES:
            replies += replies_to(operation, mode, url, headers, things)
        memory.banks.delete(things["bank_id"])
    print(Counter(status for status, *_ in replies))
    assert [each for each in replies if each[0] >= 500 and each[0] != 501] == []  # 501: no LLM
    assert {label for _, label, *_ in replies} == {each.label for each in operations}
    assert len({label for status, label, *_ in replies if status < 300}) > len(operations) * 0.7
