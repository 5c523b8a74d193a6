"""`low` recall as banks grow and multiply, and under several clients."""

import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

from sqlalchemy import bindparam, select

from benchmarks.corpus import Bank
from benchmarks.quality import TOP, Figures, ensure_loaded
from benchmarks.servers import Server, lorebank
from benchmarks.synthetic import RARE_TAG, ensure_filled, opened
from lorebank.services import Services
from lorebank.store.tables import memories, vectors
from lorebank.store.vectors import as_literal

LARGE, MEDIUM, OTHERS = 100_000, 10_000, 3_000
_RARE = {"tags": [RARE_TAG], "tags_match": "any_strict"}


def prepare(data: Path, corpus: Sequence[Bank]) -> None:
    """Three databases: a small bank alone, a medium one alone, and a crowd."""
    others = {f"other-{number}": 1 for number in range(OTHERS)}
    ensure_filled(data / "medium", corpus, {"big": MEDIUM})
    ensure_filled(data / "crowd", corpus, {"big": LARGE, **others})
    for name in ("alone", "crowd"):
        with lorebank(data / name) as server:
            ensure_loaded(server, corpus[:1])


def scale(data: Path, corpus: Sequence[Bank]) -> Figures:
    small, queries = corpus[0], [q.query for bank in corpus[1:] or corpus for q in bank.questions]
    with ExitStack() as stack:
        alone, medium, crowd = (
            stack.enter_context(lorebank(data / name)) for name in ("alone", "medium", "crowd")
        )
        services = stack.enter_context(opened(data / "crowd"))
        for server in (alone, medium, crowd):  # let each finish loading spaCy before any timing
            server.call("POST", "warm-up", "/memories", {"items": [{"content": "Hello."}]})
        large = _medians(
            queries[0::6],
            floor=partial(_nearest, services, by_index=True),
            medium=partial(medium.recall, "big", budget="low"),
            large=partial(crowd.recall, "big", budget="low"),
        )
        tagged = _medians(
            queries[1::12], large_1_percent=partial(crowd.recall, "big", budget="low", **_RARE)
        )
        beside = _medians(
            [question.query for question in small.questions],
            small_alone=partial(alone.recall, small.name, budget="low"),
            small_in_crowd=partial(crowd.recall, small.name, budget="low"),
        )
        return {
            "p50_ms": large | tagged | beside,
            "recalls_per_s": {
                "1 client": _throughput(crowd, queries[2::6], 1),
                "8 clients": _throughput(crowd, queries[3::6], 8),
            },
            "agreement_with_exact": {
                "whole bank": _agreement(crowd, services, queries[4::12]),
                "1% tag": _agreement(crowd, services, queries[5::12], **_RARE),
            },
        }


def _medians(queries: Sequence[str], **calls: Callable[[str], Any]) -> Figures:
    """The calls take turns on each query, so that a slow moment costs them all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for query in queries:
        for name, call in calls.items():
            start = time.perf_counter()
            call(query)
            seconds[name].append(time.perf_counter() - start)
    return {name: round(1000 * statistics.median(each), 1) for name, each in seconds.items()}


def _nearest(services: Services, query: str, *, by_index: bool, tagged: bool = False) -> list[str]:
    """One query embedding and one bare vector query."""
    values = {"bank": "big", "vector": as_literal(services.embedder.embed_query(query))}
    with services.database.read(enable_sort="off" if by_index else "on") as connection:
        return list(connection.scalars(_bare(services.space, by_index, tagged), values))


@cache
def _bare(space: Any, by_index: bool, tagged: bool) -> Any:
    nearest = select(vectors.c.memory_id).where(space.holds(vectors))
    if tagged:
        nearest = nearest.where(
            memories.c.bank_id == bindparam("bank"),
            memories.c.id == vectors.c.memory_id,
            memories.c.tags.contains([RARE_TAG]),
        )
    return nearest.order_by(space.distance(vectors, by_index=by_index)).limit(TOP)


def _agreement(server: Server, services: Services, queries: Sequence[str], **scope: Any) -> float:
    shares = []
    for query in queries:
        trace = server.recall("big", query, budget="low", trace=True, **scope)["trace"]
        exact = _nearest(services, query, by_index=False, tagged=bool(scope))
        shares.append(len(set(exact) & set(trace["strategies"]["semantic"][:TOP])) / TOP)
    return round(statistics.mean(shares), 3)


def _throughput(server: Server, queries: Sequence[str], clients: int) -> float:
    """Any error ends the benchmark."""

    def work(number: int) -> None:
        own = Server(server.url)
        for query in queries[number::clients]:
            own.recall("big", query, budget="low")

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(work, range(clients)))
    return round(len(queries) / (time.perf_counter() - start), 1)
