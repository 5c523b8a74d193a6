"""Fixtures and builders for the checks, which run inside a CrewAI environment."""

import os
import re
import socket
import subprocess
import sys
import uuid
from collections import defaultdict, deque
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import httpx
import pytest
from crewai import LLM, Agent, Crew, Task

import lorebank_crewai
from lorebank_client import Client
from lorebank_crewai.generation import UNIFIED
from scripted import ScriptedLLM, ToolCall

HTTP = httpx.Client(base_url=os.environ["LOREBANK_URL"], timeout=60, trust_env=False)
MANAGER = "Crew Manager"


class Cast:
    """The agents' LLM. Each role has its own replies, and its own record of prompts."""

    def __init__(self, llm):
        self.llm = llm
        self._replies = defaultdict(deque)
        llm.on(None, self._reply)

    def agent(self, role, *replies, **options):
        self.says(role, *replies)
        return Agent(role=role, goal="Help", backstory="Able.", llm=self.model(), **options)

    def model(self):
        return LLM(model="openai/gpt-4o", base_url=self.llm.url, api_key="scripted")

    def says(self, role, *replies):
        self._replies[role].extend(replies)

    def prompts(self, role):
        return [request.text for request in self.llm.requests if role_of(request) == role]

    def tool_results(self, role):
        last = [request for request in self.llm.requests if role_of(request) == role][-1]
        return [said["content"] for said in last.body["messages"] if said["role"] == "tool"]

    def _reply(self, request):
        replies = self._replies[role_of(request)]
        reply = replies.popleft() if replies else "Done."
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, str) and "tools" not in request.body:
            return f"Thought: I have mulled it over\nFinal Answer: {reply}"
        return reply


def role_of(request):
    named = re.search(r"You are (.+?)\s*\. ", request.text, re.S)
    return named and named[1]


@pytest.fixture(scope="session")
def llm():
    """Whatever CrewAI would ask of OpenAI by default comes here too."""
    with ScriptedLLM() as server:
        os.environ.update(
            OPENAI_API_BASE=server.url,
            OPENAI_API_KEY="scripted",
            OPENAI_BASE_URL=server.url,
            MODEL="openai/gpt-4o",
        )
        yield server


@pytest.fixture
def cast(llm):
    llm.reset()
    return Cast(llm)


@pytest.fixture
def bank():
    return f"crew{uuid.uuid4().hex[:8]}"


@pytest.fixture
def nowhere():
    """A client for a port that is ours, and that refuses connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield Client(f"http://127.0.0.1:{closed.getsockname()[1]}")


def memory(bank, **options):
    """The keyword that gives a `Crew` its memory. On 1.9.3, by way of the stock class."""
    if UNIFIED:
        return {"memory": lorebank_crewai.LorebankMemory(bank_id=bank, **options)}
    from crewai.memory.external.external_memory import ExternalMemory

    storage = lorebank_crewai.LorebankStorage(bank_id=bank, **options)
    return {"external_memory": ExternalMemory(storage=storage)}


def copyable_memory(bank, **options):
    if UNIFIED:
        return memory(bank, **options)
    storage = lorebank_crewai.LorebankStorage(bank_id=bank, **options)
    return {"external_memory": lorebank_crewai.LorebankExternalMemory(storage=storage)}


def task(agent, description="Find the code word of the harbour.", **options):
    return Task(description=description, expected_output="A sentence", agent=agent, **options)


def crew(*tasks, **options):
    agents = list({id(each.agent): each.agent for each in tasks if each.agent}.values())
    return Crew(**{"agents": agents, "tasks": list(tasks), **options})


def delegation(coworker, description):
    arguments = {"coworker": coworker, "task": description, "context": "Be brief."}
    return ToolCall("delegate_work_to_coworker", arguments)


def url_of(bank, rest=""):
    return f"/v1/default/banks/{quote(bank, safe='')}{rest}"


def seed(bank, text, days_ago=0, **fields):
    said = (datetime.now(UTC) - timedelta(days=days_ago)).isoformat()
    body = {"items": [{"content": text, "timestamp": said, **fields}], "extract": False}
    HTTP.post(url_of(bank, "/memories"), json=body).raise_for_status()


def seed_words(bank, **words):
    """Give each role's bank a code word of its own."""
    for role, word in words.items():
        seed(f"{bank}-{role}", f"The code word of the harbour is {word}.")


def words_in(*texts):
    """The code words: they are in capitals, and end in FISH."""
    return set(re.findall(r"\b[A-Z]+FISH\b", " ".join(texts)))


def passages(bank):
    reply = HTTP.get(url_of(bank, "/memories/list"), params={"origin": "verbatim", "limit": 500})
    return [] if reply.status_code == 404 else reply.raise_for_status().json()["items"]


def held(bank):
    return sorted(passage["text"] for passage in passages(bank))


def banks_like(text):
    found = HTTP.get("/v1/default/banks", params={"q": text}).raise_for_status().json()
    return {each["bank_id"] for each in found["banks"]}


def run_python(*arguments, **variables):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
