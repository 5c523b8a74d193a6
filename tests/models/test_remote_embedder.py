import math

import numpy as np
import pytest

from lorebank.errors import ModelError
from lorebank.models import embedder as module
from lorebank.models.embedder import load_embedder
from lorebank.settings import Settings
from scripted import Raw, ScriptedLLM, Status


def by_length(texts):
    return [[len(text), 1] for text in texts]


def lengths(vectors):
    return [round(x / y) for x, y in vectors]


def items(indexes):
    return Raw({"data": [{"index": i, "embedding": [i + 1, 1]} for i in indexes]})


@pytest.fixture
def server():
    with ScriptedLLM() as server:
        server.on_embeddings(by_length)
        yield server


@pytest.fixture
def embedder(server):
    return load_embedder(Settings(embedding_base_url=server.url, embedding_model="tiny"))


def test_batches_keep_each_text_with_its_vector(server, embedder):
    sizes = [*range(70, 0, -1), 5]
    vectors = embedder.embed_passages(["x" * size for size in sizes])
    assert lengths(vectors) == sizes
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert (embedder.name, embedder.dimensions, vectors.dtype) == ("tiny", 2, np.float32)
    assert [len(request.inputs) for request in server.requests] == [32, 32, 6]


def test_vectors_are_ordered_by_index(server, embedder):
    server.on_embeddings(lambda _: items([2, 0, 1]))
    assert lengths(embedder.embed_passages(["a", "bb", "ccc"])) == [1, 2, 3]


@pytest.mark.parametrize(
    "reply",
    [
        [[1, 1], [2, 1]],
        [[1, 1], [2, 1], [3]],
        [[1, 1, 1]] * 3,
        [[1, 1], [0, 0], [3, 1]],
        [[1, 1], [math.nan, 1], [3, 1]],
        items([0, 1, 1]),
        Raw("<html>"),
        Status(500),
    ],
)
def test_an_unusable_reply_is_refused_and_not_cached(server, embedder, reply):
    assert embedder.dimensions == 2
    server.on_embeddings(lambda _: reply)
    with pytest.raises(ModelError, match="LOREBANK_EMBEDDING_"):
        embedder.embed_passages(["aaaa", "bbbbb", "cccccc"])
    server.on_embeddings(by_length)
    assert lengths(embedder.embed_passages(["aaaa", "bbbbb", "cccccc"])) == [4, 5, 6]


def test_long_text_is_cut_until_the_server_takes_it(server, embedder):
    refusal = Status(400, message="input exceeds the context length")
    server.on_embeddings(
        lambda texts: refusal if len(max(texts, key=len)) > 700 else by_length(texts)
    )
    assert lengths(embedder.embed_passages(["word " * 9000, "x" * 600])) == [625, 600]


def test_e5_has_its_prefixes_on_an_endpoint_too(server):
    settings = Settings(embedding_base_url=server.url, embedding_model="intfloat/e5-base-v2")
    load_embedder(settings).embed_query("tides")
    assert server.requests[0].inputs == ["query: tides"]


def test_the_cache_is_bounded_and_can_be_emptied(server, embedder, monkeypatch):
    monkeypatch.setattr(module, "CACHE_SIZE", 2)
    for text in "abacab":
        embedder.embed_query(text)[:] = 0
    assert embedder.embed_query("b").any()
    embedder.forget()
    embedder.embed_query("b")
    assert [request.text for request in server.requests] == list("abcbb")


def test_a_vector_under_way_during_forget_is_not_kept(server, embedder):
    server.on_embeddings(lambda texts: embedder.forget() or by_length(texts))
    embedder.embed_query("a")
    embedder.embed_query("a")
    assert len(server.requests) == 2
