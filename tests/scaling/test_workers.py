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


def seconds_to_drain(memory, server, workers, backlog):
    server.on("Extraction", llm := SlowLLM())
    prefix = f"{workers}-{backlog}-"
    for number in range(backlog):
        memory.retain(f"{prefix}{number}", "The mill is shut.", wait="searchable")
    eventually(lambda: len(llm.busy) == workers, seconds=120)
    started = time.monotonic()
    llm.opened.set()
    open_ = "SELECT 1 FROM operations WHERE status <> 'completed' AND bank_id ^@ %s"
    eventually(lambda: not sql(memory, open_, prefix), seconds=120)
    assert llm.most == workers
    return time.monotonic() - started


def test_four_workers_drain_a_backlog_three_times_as_fast_as_one(new_database, server, tmp_path):
    settings = {"database_url": new_database(), "llm_concurrency": 1, **scripted_models(server)}
    workers = [Program(["worker"], "is running", tmp_path / str(n), **settings) for n in range(4)]
    seconds = {}
    with Lorebank(worker=False, **settings) as memory, ExitStack() as closing:
        for count, joining in ((1, workers[:1]), (4, workers[1:])):
            for worker in joining:
                closing.callback(worker.kill)
                worker.start()
            seconds_to_drain(memory, server, count, count)  # a worker's first job loads its models
            seconds[count] = seconds_to_drain(memory, server, count, BACKLOG)
    assert seconds[1] >= 3 * seconds[4], seconds
