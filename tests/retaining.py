"""What the tests of retain and its jobs share."""

import threading
from contextlib import contextmanager

from defaults import a_fact_a_sentence, passages_in
from support import sql


def stored(engine, bank, origin):
    """The texts of a bank's memories of one origin, oldest first."""
    query = "SELECT text FROM memories WHERE bank_id = %s AND origin = %s ORDER BY id"
    return [text for (text,) in sql(engine, query, bank, origin)]


def facts(engine, bank):
    return stored(engine, bank, "extracted")


def passages(engine, bank):
    return stored(engine, bank, "verbatim")


def extractions(llm):
    return [request for request in llm.requests if request.name == "Extraction"]


def asked(llm):
    """The passages of each extraction call."""
    return [[line["text"] for line in passages_in(request)] for request in extractions(llm)]


def status(engine, retained):
    return engine.operations.get(retained.bank_id, retained.operation_id).status


def finish(engine, retained):
    return engine.operations.wait(retained.bank_id, retained.operation_id)


@contextmanager
def stalled(llm, reply=a_fact_a_sentence):
    """Extraction gets no answer until the block ends."""
    released = threading.Event()

    def answer(request):
        released.wait(120)
        return reply(request)

    llm.on("Extraction", answer)
    try:
        yield
    finally:
        released.set()
