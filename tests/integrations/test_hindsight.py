"""What tests/api and tests/reflect leave out of the real hindsight-client's calls."""

import asyncio
from uuid import uuid4

import pytest
from hindsight_client import Hindsight
from hindsight_client_api.exceptions import ApiException
from hindsight_client_api.models import UpdateMemoryRequest

from serving import serving


@pytest.fixture(scope="module")
def url(memory):
    with serving(memory) as address:
        yield address


@pytest.fixture
def run():
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    yield loop.run_until_complete
    asyncio.set_event_loop(None)
    loop.close()


@pytest.fixture
def client(url, run):
    with Hindsight(base_url=url) as connected:
        yield connected


def recalled(client, bank, query, **options):
    return sorted(hit.text for hit in client.recall(bank, query, **options).results)


def test_a_memory_is_corrected_and_keeps_its_history(client, run, bank):
    client.retain(bank, "The ferry leaves at nine.")
    (old,) = client.list_memories(bank).items
    change = UpdateMemoryRequest(text="The ferry leaves at ten.")
    new = run(client.memory.update_memory(bank, old.id, change))
    assert recalled(client, bank, "When does the ferry leave?") == [change.text]
    versions = run(client.memory.get_observation_history(bank, new["id"]))
    assert [each["text"] for each in versions] == [old.text, change.text]
    with pytest.raises(ApiException, match="state is not supported"):
        change = UpdateMemoryRequest(text="No ferry.", state="invalidated")
        run(client.memory.update_memory(bank, new["id"], change))


def test_a_document_is_appended_to_and_a_repeated_operation_adds_nothing(client, run, bank):
    client.retain(bank, "Day one was calm.", document_id="log")
    item = {"content": "Day two was stormy.", "document_id": "log", "update_mode": "append"}
    once = {"retain_async": True, "operation_id": str(uuid4())}
    for _ in range(2):
        assert client.retain_batch(bank, [item], **once).operation_id == once["operation_id"]
    document = run(client.documents.get_document(bank, "log"))
    assert document.original_text == "Day one was calm.\nDay two was stormy."


def test_recalls_filters(client, bank):
    north, south, plain = "North pier is open.", "South pier is open.", "Old pier is open."
    items = [
        {"content": north, "tags": ["north"], "timestamp": "2024-03-01T10:00:00"},
        {"content": south, "tags": ["south"], "entities": [{"text": "Harbour", "type": "ORG"}]},
        {"content": plain, "timestamp": "unset"},
    ]
    client.retain_batch(bank, items)
    march = {"start": "2024-03-01T00:00:00Z", "end": "2024-03-31T00:00:00Z"}
    for options, expected in [
        ({"tags": ["north"]}, [north, plain]),
        ({"tags": ["north"], "tags_match": "any_strict"}, [north]),
        ({"tag_groups": [{"not": {"tags": ["north"]}}]}, [plain, south]),
        ({"temporal_window": march}, [north]),
        ({"types": ["experience"]}, []),
        ({"min_scores": {"semantic": 0.9999}}, []),
    ]:
        assert recalled(client, bank, "Which pier is open?", **options) == expected, options


def test_missions_are_set(client, bank):
    assert client.set_mission(bank, "Sail").mission == "Sail"
    client.set_reflect_mission(bank, "Be brief")
    assert "Be brief" in client.get_bank_config(bank)["config"].values()


def test_a_route_that_lorebank_lacks_says_so(client, run, bank):
    with pytest.raises(ApiException, match="there is no route"):
        run(client.webhooks.list_webhooks(bank))
