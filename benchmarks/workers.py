"""How much sooner four workers drain one bank's backlog than one does, with a slow LLM."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any

from benchmarks.corpus import Bank
from benchmarks.quality import Figures
from defaults import a_fact_a_sentence
from faults.processes import Program
from lorebank import Lorebank
from scripted import ScriptedLLM
from support import eventually

BACKLOG = 120
LLM_SECONDS = 1


def draining(corpus: Sequence[Bank]) -> Figures:
    figures = {count: _drain(corpus[0], count) for count in (1, 4)}
    return {**figures, "ratio": round(figures[1]["seconds"] / figures[4]["seconds"], 2)}


def _drain(bank: Bank, workers: int) -> Figures:
    """The turns are searchable, and wait for extraction and reconciliation, as the clock starts."""
    opened = Event()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        llm = stack.enter_context(ScriptedLLM())
        llm.on("Extraction", _slowly(a_fact_a_sentence, opened))
        llm.on("Verdicts", _slowly(lambda _: {"verdicts": []}, opened))
        settings = {"data_dir": folder, "database_url": "", "llm_base_url": llm.url}
        settings |= {"llm_model": "scripted"}
        memory = stack.enter_context(Lorebank(worker=False, **settings))
        memory.banks.put(bank.name, enable_observations=False)
        for number in range(workers):
            worker = Program(["worker"], "is running", folder / f"{number}.log", **settings)
            stack.callback(worker.kill)
            worker.start()
            worker.wait_until_up()
        for item in bank.items[:BACKLOG]:
            memory.retain(bank.name, item.for_retain(), wait="searchable")
        start = time.perf_counter()
        opened.set()
        eventually(lambda: not any(memory.activity().operations.values()), seconds=900)
        seconds = round(time.perf_counter() - start, 1)
        completed = memory.operations.list(bank.name, status="completed").total
        return {"seconds": seconds, "completed": completed, "llm_calls": len(llm.requests)}


def _slowly(answer: Callable[[Any], Any], opened: Event) -> Callable[[Any], Any]:
    def reply(request: Any) -> Any:
        opened.wait()
        time.sleep(LLM_SECONDS)
        return answer(request)

    return reply
