"""Real processes that are told to stop, or that a job kills."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from defaults import a_fact_a_sentence
from faults.processes import Program
from lorebank import Lorebank
from retaining import facts
from serving import bank_url, client_for, server_process
from support import eventually, sql

# `memory-api worker`, with little patience, and with a crash in it as a native library might have.
FRAGILE = """
import os, signal, sys
from lorebank.jobs import ledger, worker
from lorebank.models.llm import LLM
from lorebank_api.cli import main

def ask(self, system, user, *rest, ask=LLM.ask):
    if any("poison" in line and '"n"' in line for line in user.splitlines()):
        os.kill(os.getpid(), signal.SIGKILL)
    return ask(self, system, user, *rest)

LLM.ask, sys.argv[1:] = ask, ["worker"]
ledger.LEASE_SECONDS, ledger.RETRY_SECONDS, worker._CHORE_SECONDS = 2.0, (0.1,), 0.2
main()
"""


@pytest.fixture
def settings(new_database, models):
    return {"database_url": new_database(), **models}


def test_sigterm_lets_a_request_finish_and_puts_jobs_back(settings, server):
    asked, released = [], {"awaited": threading.Event(), "queued": threading.Event()}

    def held(request):
        asked.append(word := "queued" if "queued" in request.user else "awaited")
        released[word].wait(60)
        return a_fact_a_sentence(request)

    def retain(bank, **options):
        body = {"items": [{"content": f"the mill is {bank}."}], **options}
        return http.post(bank_url(bank, "/memories"), json=body)

    def refuses_connections():
        try:
            httpx.get(f"{api.url}/health/live", trust_env=False)
        except httpx.TransportError:
            return True

    server.queue("Extraction", held, held)
    with (
        server_process(**settings) as api,
        client_for(api.url) as http,
        ThreadPoolExecutor() as pool,
    ):
        queued = retain("queued", **{"async": True}).json()["operation_id"]
        awaited = pool.submit(retain, "awaited")
        eventually(lambda: len(asked) == 2, seconds=60)
        api.process.terminate()
        eventually(refuses_connections)
        released["awaited"].set()
        assert awaited.result().json()["extraction"] == "completed"
        assert api.process.wait(30) == 0
    released["queued"].set()

    with Lorebank(worker=False, **settings) as memory:
        operation = memory.operations.get("queued", queued)
        assert (operation.status, operation.retry_count) == ("pending", 0)
        assert sql(memory, "SELECT 1 FROM procrastinate_jobs WHERE status = 'todo'")


def test_a_job_that_kills_its_workers_fails_and_can_be_retried(settings, tmp_path):
    worker = Program([sys.executable, "-c", FRAGILE], "is running", tmp_path / "log", **settings)
    with Lorebank(worker=False, **settings) as memory:
        fatal = memory.retain("b", "the well holds poison.", wait="searchable").operation_id
        try:
            for _ in range(2):  # the first attempt, and the one retry that FRAGILE allows
                worker.start()
                assert worker.process.wait(90) == -9, worker.log.read_text()
            healthy = memory.retain("c", "the tram is new.", run_async=True).operation_id
            worker.start()
            assert memory.operations.wait("c", healthy, timeout=90).status == "completed"
            failed = memory.operations.wait("b", fatal)
            assert (failed.status, failed.retry_count) == ("failed", 2)
            assert "died" in failed.error_message
            worker.process.terminate()
            assert worker.process.wait(30) == 0
        finally:
            worker.kill()
    with Lorebank(**settings) as mended:
        mended.operations.retry("b", fatal)
        assert mended.operations.wait("b", fatal).status == "completed"
        assert facts(mended, "b") == ["the well holds poison."]
