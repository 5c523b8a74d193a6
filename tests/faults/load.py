"""Clients that write, read and delete, and keep a record of what the server acknowledged."""

import itertools
import random
import threading
import time
from collections import Counter
from dataclasses import dataclass, field

import httpx

from serving import bank_url

BANKS = ("north", "south")
GOODS = ("rope", "salt", "tea", "nails", "wool", "oil", "maps", "candles")
WAYS = {"sync": {}, "async": {"async": True}, "searchable": {"wait": "searchable"}}


@dataclass
class Record:
    """Items are (bank, text), and no two have the same text."""

    kept: set = field(default_factory=set)
    deleted: set = field(default_factory=set)
    unsure: set = field(default_factory=set)  # sent once with no answer: it may be there, once
    replies: list = field(default_factory=list)  # (kind of request, status or None)

    def statuses(self):
        return Counter(status for _, status in self.replies)

    def acknowledged(self):
        return Counter(kind for kind, status in self.replies if status == 200)


class Client(threading.Thread):
    """`address` gives the server's URL, or None while there is none."""

    def __init__(self, name, seed, address, record):
        super().__init__(name=name, daemon=True)
        self.stopping = threading.Event()
        self.error = None
        self._random = random.Random(f"{seed}-{name}")
        self._address, self._record = address, record
        self._http = httpx.Client(timeout=120, trust_env=False)
        self._numbers, self._documents = itertools.count(), []

    def run(self):
        actions = [self._retain] * 4 + [self._append] * 2 + [self._recall] * 2 + [self._remove]
        try:
            with self._http:
                while not self.stopping.wait(self._random.uniform(0, 0.3)):
                    self._random.choice(actions)(self._random.choice(BANKS))
        except Exception as error:  # noqa: BLE001 - the run reports it
            self.error = error

    def _retain(self, bank):
        texts = [self._text() for _ in range(self._random.randint(1, 3))]
        document, way = f"{self.name}-{next(self._numbers)}", self._random.choice(list(WAYS))
        items = [{"content": text, "document_id": document} for text in texts]
        if self._store(way, bank, {"items": items, **WAYS[way]}):
            self._documents.append((bank, document, texts))

    def _append(self, bank):
        """All the clients append to one document."""
        item = {"content": self._text(), "document_id": "diary", "update_mode": "append"}
        self._store("append", bank, {"items": [item], **self._random.choice(list(WAYS.values()))})

    def _store(self, kind, bank, body):
        """Only a request with an `operation_id` is safe to send again."""
        items = {(bank, item["content"]) for item in body["items"]}
        if self._random.random() < 0.7:
            body["operation_id"] = f"{self.name}-{next(self._numbers)}"
        send = self._insist if "operation_id" in body else self._send
        stored = send(kind, "POST", bank_url(bank, "/memories"), body) == 200
        (self._record.kept if stored else self._record.unsure).update(items)
        return stored

    def _recall(self, bank):
        body = {"query": f"which crate holds {self._random.choice(GOODS)}?", "budget": "low"}
        self._send("recall", "POST", bank_url(bank, "/memories/recall"), body)

    def _remove(self, _):
        """One of the latest documents, whose facts may still be on their way."""
        if not self._documents:
            return
        bank, document, texts = self._documents.pop(-min(len(self._documents), 2))
        request = ("delete", "DELETE", bank_url(bank, f"/documents/{document}"))
        if (first := self._send(*request)) in (None, 503):
            self._insist(*request)  # a 404 now means that the first one went through
        if first != 404:  # otherwise it had been lost, and the audit must miss it
            self._record.kept.difference_update((bank, text) for text in texts)
            self._record.deleted.update((bank, text) for text in texts)

    def _text(self):
        return f"crate {self.name}{next(self._numbers)}x holds {self._random.choice(GOODS)}."

    def _insist(self, *request):
        while (status := self._send(*request)) in (None, 503):
            time.sleep(0.2)
        return status

    def _send(self, kind, method, path, body=None):
        while not (url := self._address()):
            time.sleep(0.05)
        try:
            status = self._http.request(method, url + path, json=body).status_code
        except (httpx.NetworkError, httpx.RemoteProtocolError):
            status = None
        self._record.replies.append((kind, status))
        return status
