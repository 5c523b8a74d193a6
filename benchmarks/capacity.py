"""A database of a million synthetic memories in a thousand banks: its size, and its speed."""

import random
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlalchemy import func, select

from benchmarks.corpus import Bank
from benchmarks.measures import agreement, delays, throughput
from benchmarks.quality import Figures, ask, ensure_loaded, load
from benchmarks.servers import Server, lorebank
from benchmarks.synthetic import ensure_filled, opened
from lorebank.services import Services
from lorebank.store.tables import BANK_TABLES, memories
from lorebank.store.vectors import hnsw_index

# Most banks are small. The medium ones are a small share of the vector index that they lie in.
SMALL = {f"small-{number}": 900 for number in range(990)}
MEDIUM = {f"medium-{number}": 6_000 for number in range(9)}
LARGE = {"large": 55_000}


def capacity(data: Path, corpus: Sequence[Bank]) -> Figures:
    ensure_filled(data / "million", corpus, LARGE | MEDIUM | SMALL)
    real, queries = corpus[0], [q.query for bank in corpus[1:] or corpus for q in bank.questions]
    sizes = {"retained": _retained_size(corpus)}
    with ExitStack() as stack:
        services = stack.enter_context(opened(data / "million"))
        sizes["synthetic"] = _per_memory(services, _bytes(services))
        million, alone = (stack.enter_context(lorebank(data / n)) for n in ("million", "alone"))
        servers = {"real_alone": alone, "real_in_million": million}
        for server in servers.values():
            server.warm_up()
        return {
            "bytes_per_memory": sizes,
            "retained_per_s": {name: round(load(each, real), 1) for name, each in servers.items()},
            "real_bank": {name: ask(each, [real], budget="low") for name, each in servers.items()},
            **_synthetic_banks(million, services, queries),
        }


def _synthetic_banks(server: Server, services: Services, queries: Sequence[str]) -> Figures:
    """No small bank is timed twice, so Postgres's own buffers seldom have its pages."""
    small = random.Random(0).sample(sorted(SMALL), len(SMALL))
    groups = {"small": small[:300], "medium": list(MEDIUM), "large": list(LARGE)}
    calls = {name: _across(server, banks, name) for name, banks in groups.items()}
    return {
        "ms": delays(queries[0::3], **calls),
        "recalls_per_s": {
            "1 client": throughput(server, small[300:600], queries[1::3], 1),
            "8 clients": throughput(server, small[600:], queries[2::3], 8),
        },
        "agreement_with_exact": {
            name: agreement(server, services, banks[0], queries[::6])
            for name, banks in groups.items()
        },
    }


def _across(server: Server, banks: Sequence[str], name: str) -> Callable[[str], Any]:
    """Each group adds a word of its own, or it would find the query's embedding cached."""
    turns = cycle(banks)
    return lambda query: server.recall(next(turns), f"{query} ({name})", budget="low")


def _retained_size(corpus: Sequence[Bank]) -> Figures:
    """Of the corpus itself, retained as users do, with its documents and operations."""
    with TemporaryDirectory() as data, opened(Path(data)) as services:
        empty = _bytes(services)
        with lorebank(Path(data)) as server:
            ensure_loaded(server, corpus)
        return _per_memory(services, {k: size - empty[k] for k, size in _bytes(services).items()})


def _bytes(services: Services) -> dict[str, int]:
    """Each table with its indexes, and the vector index apart."""

    def size(name: str | None) -> int:
        return int(connection.scalar(select(func.pg_total_relation_size(func.to_regclass(name)))))

    with services.database.read() as connection:
        sizes = {table.name: size(table.name) for table in BANK_TABLES}
        index = size(hnsw_index(services.space).name)
    return sizes | {"vectors": sizes["vectors"] - index, "vector index": index}


def _per_memory(services: Services, sizes: dict[str, int]) -> Figures:
    measure = select(func.count(), func.avg(func.octet_length(memories.c.text)))
    with services.database.read(enable_seqscan="on") as connection:
        count, text = connection.execute(measure).one()
    parts = {name: round(size / count) for name, size in sizes.items() if size >= count}
    return {"count": count, "text": round(text), "all": sum(sizes.values()) // count, **parts}
