"""More workers finish sooner, each within its bound."""

import threading
import time
from contextlib import ExitStack

from defaults import a_fact_a_sentence
from faults.processes import Program, scripted_models
from lorebank import Lorebank
from support import eventually, sql

BACKLOG = 16


class SlowLLM:
    """Takes a second a call, from when it is opened."""

    def __init__(self):
        self.opened, self.busy, self.most = threading.Event(), [], 0

    def __call__(self, request):
        self.busy.append(request)
        self.most = max(self.most, len(self.busy))
        self.opened.wait(120)
        time.sleep(1)
        self.busy.pop()
        return a_fact_a_sentence(request)


def test_four_workers_drain_a_backlog_three_times_as_fast_as_one(new_database, server, tmp_path):
    settings = {"database_url": new_database(), "llm_concurrency": 1, **scripted_models(server)}
    workers = [Program(["worker"], "is running", tmp_path / str(n), **settings) for n in range(4)]

    def seconds_for(count):
        server.on("Extraction", llm := SlowLLM())
        for number in range(BACKLOG):
            memory.retain(f"{count}-{number}", "the mill is shut.", wait="searchable")
        eventually(lambda: len(llm.busy) == count)
        started = time.monotonic()
        llm.opened.set()
        facts = "SELECT count(*) FROM memories WHERE origin = 'extracted' AND bank_id ^@ %s"
        eventually(lambda: sql(memory, facts, f"{count}-") == [(BACKLOG,)], seconds=120)
        assert llm.most == count
        return time.monotonic() - started

    with Lorebank(worker=False, **settings) as memory, ExitStack() as closing:
        seconds = []
        for joining in (workers[:1], workers[1:]):
            for worker in joining:
                closing.callback(worker.kill)
                worker.start()
            for worker in joining:
                worker.wait_until_up()
            seconds.append(seconds_for(sum(bool(worker.greeted) for worker in workers)))
    assert seconds[0] >= 3 * seconds[1], seconds
