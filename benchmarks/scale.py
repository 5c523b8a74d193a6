"""`low` recall as banks grow and multiply, and under several clients."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.corpus import Bank
from benchmarks.measures import RARE, agreement, delays, nearest, throughput
from benchmarks.quality import Figures, ensure_loaded
from benchmarks.servers import lorebank
from benchmarks.synthetic import ensure_filled, opened

LARGE, MEDIUM, OTHERS = 100_000, 10_000, 3_000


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
        for server in (alone, medium, crowd):
            server.warm_up()
        large = delays(
            queries[0::6],
            floor=partial(nearest, services, "big", by_index=True),
            medium=partial(medium.recall, "big", budget="low"),
            large=partial(crowd.recall, "big", budget="low"),
        )
        tagged = delays(
            queries[1::12], large_1_percent=partial(crowd.recall, "big", budget="low", **RARE)
        )
        beside = delays(
            [question.query for question in small.questions],
            small_alone=partial(alone.recall, small.name, budget="low"),
            small_in_crowd=partial(crowd.recall, small.name, budget="low"),
        )
        return {
            "ms": large | tagged | beside,
            "recalls_per_s": {
                "1 client": throughput(crowd, ["big"], queries[2::6], 1),
                "8 clients": throughput(crowd, ["big"], queries[3::6], 8),
            },
            "agreement_with_exact": {
                "whole bank": agreement(crowd, services, "big", queries[4::12]),
                "1% tag": agreement(crowd, services, "big", queries[5::12], **RARE),
            },
        }
