"""What one large document costs: `python -m benchmarks.size [MEGABYTES...]`.

The embedder is the tests' scripted endpoint, which answers at once, so the figures are Lorebank's
own: chunking, spaCy, terms and writes. There is no LLM.
"""

import json
import random
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import psutil
from tests.scripted import ScriptedLLM

from benchmarks.servers import Server, lorebank

_PEOPLE = ("Mira Lind", "Oskar Berg", "Tobin Hale", "Ana Ruiz", "the night crew", "a contractor")
_DEEDS = ("checked", "repaired", "replaced", "ordered parts for", "wrote a report on", "moved")
_THINGS = ("pump", "valve", "crane", "boiler", "ferry ramp", "generator", "cold store")
_WHEN = ("before the shift ended", "after the storm", "on Tuesday", "without any trouble")


def document(size: int) -> str:
    pick, lines = random.Random(size), []
    while size > 0:
        person, deed, thing, when = map(pick.choice, (_PEOPLE, _DEEDS, _THINGS, _WHEN))
        end = "\n\n" if pick.random() < 0.15 else " "
        lines.append(f"Then {person} {deed} {thing} {pick.randrange(5000)} {when}.{end}")
        size -= len(lines[-1])
    return "".join(lines)


def measure(server: Server, text: str) -> Iterator[dict[str, object]]:
    """The figures when the document is acknowledged, and again when it is searchable."""
    server.call("POST", "warm", "/memories", {"items": [{"content": document(2000)}]})
    process, body = psutil.Process(server.pid), {"items": [{"content": text}], "async": True}
    idle, cpu, began = server.resident_mb(), sum(process.cpu_times()[:2]), time.monotonic()

    def figures(stage: str) -> dict[str, object]:
        spent, seconds = sum(process.cpu_times()[:2]) - cpu, time.monotonic() - began
        times = {"seconds": round(seconds, 2), "cpu_seconds": round(spent, 2)}
        return {"stage": stage, **times, "idle_mb": idle, "peak_mb": _peak_mb(process)}

    path = f"/operations/{server.call('POST', 'large', '/memories', body)['operation_id']}"
    yield figures("acknowledged")
    while (status := server.call("GET", "large", path)["status"]) in ("pending", "processing"):
        time.sleep(1)
    yield figures("searchable" if status == "completed" else status)


def _peak_mb(process: psutil.Process) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


def main(sizes: Iterable[int]) -> None:
    vectors = np.random.default_rng(0)
    with ScriptedLLM() as endpoint:
        endpoint.on_embeddings(lambda texts: vectors.normal(size=(len(texts), 32)))
        settings = {"embedding_base_url": endpoint.url, "embedding_model": "none"}
        for megabytes in sizes:
            with tempfile.TemporaryDirectory() as data, lorebank(Path(data), **settings) as server:
                for figures in measure(server, document(megabytes * 2**20)):
                    print(json.dumps({"megabytes": megabytes, **figures}), flush=True)


if __name__ == "__main__":
    main(map(int, sys.argv[1:] or ("1", "10")))
