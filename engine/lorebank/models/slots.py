"""A bound on the calls under way, under which no party's many calls hold up another's few."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager


class Slots:
    """The parties that wait get a slot each in turn."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._changed = threading.Condition()
        self._lines: dict[str | None, deque[object]] = {}  # in the order of their turns

    @contextmanager
    def taken(self, party: str | None) -> Iterator[None]:
        self._take(party)
        try:
            yield
        finally:
            with self._changed:
                self._free += 1
                self._changed.notify_all()

    def _take(self, party: str | None) -> None:
        ticket = object()
        with self._changed:
            self._lines.setdefault(party, deque()).append(ticket)
            try:
                self._changed.wait_for(lambda: self._free and self._next() is ticket)
                self._free -= 1
            finally:
                self._leave(party, ticket)

    def _next(self) -> object:
        return next(iter(self._lines.values()))[0]

    def _leave(self, party: str | None, ticket: object) -> None:
        line = self._lines.pop(party)
        line.remove(ticket)
        if line:
            self._lines[party] = line
        self._changed.notify_all()
