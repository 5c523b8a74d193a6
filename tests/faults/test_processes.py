"""Real processes that are told to stop, or that a job kills."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from defaults import a_fact_a_sentence
from faults.processes import Program, fragile
from lorebank import Lorebank
from retaining import facts
from serving import bank_url, client_for, server_process
from support import eventually, sql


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
    worker = Program(["worker"], "is running", tmp_path / "log", prepare=fragile, **settings)
    with Lorebank(worker=False, **settings) as memory:
        fatal = memory.retain("b", "the well holds poison.", wait="searchable").operation_id
        try:
            for _ in range(2):  # the first attempt, and the one retry that `fragile` allows
                worker.start()
                assert worker.exit_code() == -9, worker.log.read_text()
            healthy = memory.retain("c", "the tram is new.", run_async=True).operation_id
            worker.start()
            assert memory.operations.wait("c", healthy, timeout=90).status == "completed"
            failed = memory.operations.wait("b", fatal)
            assert (failed.status, failed.retry_count) == ("failed", 2)
            assert "died" in failed.error_message
            worker.process.terminate()
            assert worker.exit_code() == 0
        finally:
            worker.kill()
    with Lorebank(**settings) as mended:
        mended.operations.retry("b", fatal)
        assert mended.operations.wait("b", fatal).status == "completed"
        assert facts(mended, "b") == ["the well holds poison."]
