import json
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel

from lorebank.errors import InvalidInputError, ModelError, SetupError
from lorebank.models.llm import RateLimitedError, TooLongError, Usage, load_llm
from lorebank.settings import Settings
from scripted import Cut, Raw, ScriptedLLM, Status, ToolCall

KEY = "sk-quince"
SECRET = "the safe is behind the mirror"
GOOD = {"name": "Pip", "toys": [{"kind": "ball"}]}


class Toy(BaseModel):
    kind: str
    colour: str | None = None


class Pet(BaseModel):
    name: str
    toys: list[Toy] = []


@pytest.fixture
def server():
    with ScriptedLLM() as server:
        yield server


def connect(url, **options):
    settings = {"llm_base_url": url, "llm_model": "m", "llm_api_key": KEY} | options
    return load_llm(Settings(**settings))


@pytest.fixture
def llm(server):
    llm = connect(server.url)
    yield llm
    llm.close()


def ask(llm, usage=None, **options):
    return llm.ask("Describe the pet.", SECRET, Pet, usage or Usage(), **options)


def test_settings_choose_the_llm(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-other")
    assert connect(None, llm_model=None, llm_api_key=None) is None
    assert connect(None, llm_model=None) is not None


@pytest.mark.parametrize(
    ("url", "options", "setting"),
    [
        ("http://127.0.0.1/v1", {"llm_model": None}, "LOREBANK_LLM_MODEL"),
        (None, {"llm_api_key": None}, "LOREBANK_LLM_BASE_URL"),
        ("localhost:11434", {}, "LOREBANK_LLM_BASE_URL"),
        ("http://127.0.0.1/v1", {"llm_api_key": "sk-…"}, "LOREBANK_LLM_API_KEY"),
    ],
)
def test_unusable_settings_are_named(url, options, setting):
    with pytest.raises(SetupError, match=setting):
        connect(url, **options)


def test_asks_with_a_strict_schema(server, llm):
    server.on("Pet", GOOD)
    usage = Usage()
    assert ask(llm, usage, max_tokens=50) == Pet(name="Pip", toys=[Toy(kind="ball")])
    (request,) = server.requests
    form = request.body["response_format"]["json_schema"]
    assert form["strict"]
    assert form["schema"]["$defs"]["Toy"]["required"] == ["kind", "colour"]
    assert (request.system, request.user) == ("Describe the pet.", SECRET)
    assert (request.body["temperature"], request.body["max_tokens"]) == (0, 50)
    assert request.headers["authorization"] == f"Bearer {KEY}"
    assert usage == Usage(calls=1, input_tokens=12, output_tokens=11)


def test_openai_variables_are_not_sent(server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "borrowed")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/borrowed")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: borrowed\nAuthorization: borrowed")
    server.on("Pet", GOOD)
    ask(connect(server.url, llm_api_key=None))
    assert "borrowed" not in repr(server.requests)
    assert server.requests[0].headers["authorization"] == "Bearer none"


@pytest.mark.parametrize(
    "wrapping",
    [
        "```json\n%s\n```",
        "<think>a {dog}?</think>\n%s",
        "hm</think>```\n%s```",
        "Here:\n```\n%s\n```\nOK",
    ],
)
def test_fences_and_thinking_are_stripped(server, llm, wrapping):
    name = "``` and </think>"
    server.on("Pet", wrapping % json.dumps({"name": name}))
    assert ask(llm).name == name


def test_awkward_text_is_cleaned_both_ways(server, llm):
    server.on("Pet", '{"name": "P\\u0000ip \\ud83e \ud83e"}')
    assert llm.ask("s", "late \ud83e", Pet, Usage()).name == "Pip \ufffd \ufffd"
    assert server.requests[0].user == "late \ufffd"


@pytest.mark.parametrize(
    ("reply", "kind", "billed", "advice"),
    [
        (Cut(json.dumps(GOOD)), TooLongError, 1, "cut off"),
        (f'{{"name": "{SECRET} }}', TooLongError, 1, "before its end"),
        ('```json\n{"name": "Pip", "toys": [{"kind": "a"}', TooLongError, 1, "before its end"),
        (f"<think>{SECRET}", TooLongError, 1, "before its end"),
        (Status(400, message=f"maximum context length; {SECRET}"), TooLongError, 0, "too long"),
        (f"Sure! {SECRET}", ModelError, 1, "not JSON"),
        ({"name": [SECRET]}, ModelError, 1, "schema"),
        (ToolCall("look", {}), ModelError, 1, "not JSON"),
        (Raw(f"<html>{SECRET}"), ModelError, 1, "LOREBANK_LLM_BASE_URL"),
        (Status(400, message=SECRET), ModelError, 0, "400"),
        (Status(500, message=SECRET), ModelError, 0, "500"),
        (Status(401, message=f"bad key {KEY}"), ModelError, 0, "LOREBANK_LLM_API_KEY"),
        (Status(403), ModelError, 0, "LOREBANK_LLM_API_KEY"),
        (Status(404), ModelError, 0, "LOREBANK_LLM_MODEL"),
        (Status(429, {"Retry-After": "90"}), RateLimitedError, 0, "rate limit"),
    ],
)
def test_a_failure_is_tried_once_counted_and_discreet(server, llm, reply, kind, billed, advice):
    server.on("Pet", reply)
    usage = Usage()
    with pytest.raises(ModelError, match=advice) as caught:
        ask(llm, usage)
    assert (caught.type, usage.calls, len(server.requests)) == (kind, billed, 1)
    logged = "".join(traceback.format_exception(caught.value))
    assert KEY not in logged
    assert SECRET not in logged


def test_adapts_to_the_server_and_remembers(server, llm):
    server.queue(
        "Pet",
        Status(400, message="'max_tokens' is not supported. Use 'max_completion_tokens'."),
        Status(400, message="'temperature' does not support 0"),
        Status(400, message="response_format json_schema is unavailable"),
    )
    server.on(None, GOOD)
    assert ask(llm, max_tokens=9) == ask(llm, max_tokens=9)
    assert len(server.requests) == 5
    last = server.requests[-1]
    assert last.body.keys() == {"model", "messages", "response_format", "max_completion_tokens"}
    assert last.body["response_format"] == {"type": "json_object"}
    assert '"toys"' in last.system


def test_one_refused_schema_leaves_the_others_strict(server, llm):
    server.on("odd", Status(400, message="Invalid schema for response_format 'odd'"))
    server.on(None, {})
    server.on("Pet", GOOD)
    llm.ask_json("s", "u", {"type": "object"}, Usage(), name="odd")
    ask(llm)
    assert [request.name for request in server.requests] == ["odd", None, "Pet"]


def test_only_short_rate_limits_are_waited_out(server, llm):
    short = Status(429, {"Retry-After": "0.01"})
    server.queue("Pet", short, short, GOOD, Status(429, {"Retry-After": "90"}))
    server.on("Pet", short)
    assert ask(llm).name == "Pip"
    for wait in (90, 0.01):
        with pytest.raises(RateLimitedError) as caught:
            ask(llm)
        assert caught.value.retry_after == wait
    assert len(server.requests) == 7


def test_a_slow_server_and_a_stopped_one():
    with ScriptedLLM() as server:
        server.on("Pet", lambda _: time.sleep(1) or GOOD)
        llm = connect(server.url, llm_timeout=0.1)
        with pytest.raises(ModelError, match="no reply within"):
            ask(llm)
    with pytest.raises(ModelError, match="cannot be reached"):
        ask(llm)


def test_calls_in_flight_are_bounded(server):
    pair, inside, crowds = threading.Barrier(2, timeout=10), [], []

    def reply(request):
        inside.append(request)
        pair.wait()
        time.sleep(0.05)
        crowds.append(len(inside))
        inside.pop()
        return GOOD

    server.on("Pet", reply)
    llm, usage = connect(server.url, llm_concurrency=2), Usage()
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: ask(llm, usage), range(6)))
    assert (max(crowds), usage.calls) == (2, 6)


def test_a_callers_schema_is_sent_as_written_and_enforced(server, llm):
    loose = {"type": "object", "properties": {"age": {"type": "integer"}}}
    closed = loose | {"required": ["age"], "additionalProperties": False}
    server.queue("Age", {}, {"age": 3}, {"age": SECRET})
    assert llm.ask_json("s", "u", loose, Usage(), name="Age") == {}
    assert llm.ask_json("s", "u", closed, Usage(), name="Age") == {"age": 3}
    forms = [request.body["response_format"]["json_schema"] for request in server.requests]
    assert [(form["schema"], form["strict"]) for form in forms] == [(loose, False), (closed, True)]
    with pytest.raises(ModelError, match=r"\(type\)"):
        llm.ask_json("s", "u", closed, Usage(), name="Age")


def test_a_bad_schema_costs_no_call(server, llm):
    targets = (f"{server.url}/a.json", "#/$defs/missing", "#nowhere")
    for schema in ({"type": "wish"}, *({"properties": {"a": {"$ref": t}}} for t in targets)):
        with pytest.raises(InvalidInputError):
            llm.ask_json("s", "u", schema, Usage(), name="Bad")
    assert server.requests == []
