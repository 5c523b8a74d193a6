"""Past a limit comes a refusal that names it."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.exceptions import HTTPException

from lorebank import Lorebank
from lorebank_api.limits import MAX_DEPTH, check_shape
from serving import bank_url, client_for, serving

JSON = {"Content-Type": "application/json"}


def chunked(body):
    return (body[start : start + 2**16] for start in range(0, len(body), 2**16))


@pytest.mark.parametrize("send", [bytes, chunked])
def test_a_body_may_fill_its_limit_but_not_pass_it(http, configure, bank, send):
    configure(max_body_mb=1)
    route, full = bank_url(bank, "/memories/recall"), b'{"query": "q"}'.ljust(2**20)
    assert http.post(route, content=send(full), headers=JSON).status_code == 200
    for path in (route, f"/mcp/{bank}"):
        over = http.post(path, content=send(full + b" "), headers=JSON)
        assert over.status_code == 413 and "1 MB (LOREBANK_MAX_BODY_MB)" in over.text


@pytest.mark.parametrize("send", [bytes, chunked])
def test_an_import_has_a_limit_of_its_own(http, configure, bank, send):
    configure(max_body_mb=1, max_upload_mb=2)
    route = bank_url(bank, "/import")
    assert http.post(route, content=send(b"x" * 2**21)).status_code == 422
    over = http.post(route, content=send(b"x" * (2**21 + 1)))
    assert over.status_code == 413 and "2 MB (LOREBANK_MAX_UPLOAD_MB)" in over.text


@pytest.mark.parametrize(
    ("items", "limit"),
    [
        ([{"content": "x"}] * 10_001, "10000"),
        ([{"content": "x", "tags": list(map(str, range(101)))}], "100"),
        ([{"content": "x", "metadata": {"a": "x" * 2**16}}], "65536"),
    ],
    ids=["items", "tags", "metadata"],
)
def test_too_much_in_a_request_is_refused(http, bank, items, limit):
    reply = http.post(bank_url(bank, "/memories"), json={"items": items})
    assert reply.status_code == 422 and f"at most {limit} " in reply.json()["detail"]


@settings(derandomize=True, deadline=None, database=None)
@given(st.text('"\\[]{},a', max_size=12))
def test_nesting_is_measured_outside_strings(text):
    value = text
    for level in range(MAX_DEPTH):
        value = [text, value] if level % 2 else {text: value}
    check_shape(json.dumps(value).encode())
    with pytest.raises(HTTPException, match="the limit is 64 levels"):
        check_shape(json.dumps([value]).encode())


def test_another_encoding_does_not_get_round_the_measure(http, bank):
    body = '{"query": "q"}'.encode("utf-16")
    reply = http.post(bank_url(bank, "/memories/recall"), content=body, headers=JSON)
    assert reply.status_code == 400 and "UTF-8" in reply.text


def test_a_full_queue_turns_away_only_its_own_banks_new_work(new_database):
    def retain(bank, name):
        body = {"items": [{"content": name}], "async": True, "operation_id": name}
        return http.post(bank_url(bank, "/memories"), json=body)

    idle = Lorebank(worker=False, database_url=new_database(), max_queued=2)
    with idle, serving(idle) as url, client_for(url) as http:
        *accepted, refused = (retain("a", name) for name in ("one", "two", "three"))
        assert [each.status_code for each in (*accepted, refused)] == [200, 200, 429]
        assert "limit of 2 pending" in refused.text and int(refused.headers["Retry-After"]) > 0
        assert idle.documents.list("a").total == 2
        assert retain("a", "two").status_code == retain("b", "one").status_code == 200
        assert 'lorebank_operations{status="pending"} 3.0' in http.get("/metrics").text
        idle.operations.cancel("a", "one")
        assert retain("a", "three").status_code == 200
