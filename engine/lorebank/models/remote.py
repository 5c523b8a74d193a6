"""Embeddings from an OpenAI-compatible endpoint."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, SecretStr, ValidationError

from lorebank.errors import ModelError
from lorebank.models.endpoint import Endpoint, Refusal
from lorebank.models.prefixes import prefixes

TIMEOUT = 60.0
_SHORTEST_CUT = 64
_PIECE = re.compile(r"[A-Za-z]{1,4}|\S")  # about a token, and seldom more than one
_SERVER = "The server at LOREBANK_EMBEDDING_BASE_URL"


class _Item(BaseModel):
    index: int
    embedding: list[float]


class _Reply(BaseModel):
    data: list[_Item]


class RemoteEncoder:
    max_tokens = 500  # an endpoint does not tell its limit, and 512 is the smallest in common use

    def __init__(self, name: str, url: str, key: SecretStr | None) -> None:
        self.query_prefix, self.passage_prefix = prefixes(name, {})
        self._name = name
        self._endpoint = Endpoint("LOREBANK_EMBEDDING", url, key, TIMEOUT)
        self._dimensions = 0

    @property
    def dimensions(self) -> int:
        return self._dimensions or int(self.encode(["size"]).shape[1])

    def count(self, text: str) -> int:
        return len(_PIECE.findall(text))

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        vectors = self._request([self._head(text) for text in texts])
        self._dimensions = self._dimensions or vectors.shape[1]
        if vectors.shape[1] != self._dimensions:
            sizes = f"{vectors.shape[1]} numbers, after vectors of {self._dimensions}"
            raise ModelError(f"{_SERVER} sent vectors of {sizes}.")
        return vectors

    def _head(self, text: str) -> str:
        limit = self.max_tokens + self.count(self.passage_prefix)
        for number, piece in enumerate(_PIECE.finditer(text)):
            if number == limit:
                return text[: piece.start()]
        return text if text.strip() else "."  # servers refuse an empty text

    def _request(self, texts: list[str]) -> NDArray[np.float32]:
        body = {"model": self._name, "input": texts, "encoding_format": "float"}
        reply = self._endpoint.post("/embeddings", body)
        if not isinstance(reply, Refusal):
            return _vectors(reply, len(texts))
        if reply.too_long and len(texts) > 1:  # only the texts that are too long get shorter
            return _table([self._request([text])[0].tolist() for text in texts])
        if reply.too_long and len(texts[0]) > _SHORTEST_CUT:
            return self._request([texts[0][: len(texts[0]) // 2]])
        raise self._endpoint.error(reply)


def _vectors(body: bytes, count: int) -> NDArray[np.float32]:
    items = []
    with suppress(ValidationError):
        items = sorted(_Reply.model_validate_json(body).data, key=lambda item: item.index)
    if [item.index for item in items] != list(range(count)):
        raise ModelError(f"{_SERVER} did not send one vector for each of {count} texts.")
    return _table([item.embedding for item in items])


def _table(rows: list[list[float]]) -> NDArray[np.float32]:
    if len({len(row) for row in rows}) != 1 or not rows[0]:
        raise ModelError(f"{_SERVER} sent vectors that are empty or differ in size.")
    return np.array(rows, np.float32)
