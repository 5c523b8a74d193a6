"""The time that each stage takes, for the trace."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    def __init__(self) -> None:
        self._started = time.perf_counter()
        self._seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[name] += time.perf_counter() - start

    def milliseconds(self) -> dict[str, float]:
        seconds = {**self._seconds, "total": time.perf_counter() - self._started}
        return {name: round(1000 * spent, 2) for name, spent in seconds.items()}
