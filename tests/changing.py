"""Scripts and checks for the tests of facts that change."""

import json

from support import sql, texts

JAN, FEB, MAR, APR, MAY, JUN = (f"2024-0{month}-10T09:00Z" for month in range(1, 7))
ELM, ASH, OAK = "Standup is in Elm room.", "Standup moved to Ash room.", "Standup is in Oak room."


def lines_of(request):
    return [json.loads(line) for line in request.user.split("\n")]


def judging(relation_of):
    """A reply to reconciliation, from a function of each pair's two texts."""
    return lambda request: {
        "verdicts": [
            {"pair": line["pair"], "relation": relation_of(line["a"], line["b"])}
            for line in lines_of(request)
        ]
    }


def by_room(first, second):
    rooms = [{r for r in ("Elm", "Ash", "Oak", "Yew") if r in text} for text in (first, second)]
    return "separate" if not all(rooms) else "same" if rooms[0] == rooms[1] else "changed"


def asked(llm, name):
    return [request for request in llm.requests if request.name == name]


def rooms(engine, bank, **options):
    """The rooms that any recalled text names."""
    said = " ".join(texts(engine.recall(bank, "Where is standup?", budget="low", **options)))
    return {room for room in ("Elm", "Ash", "Oak", "Yew") if room in said}


def stored(engine, bank, origin="extracted", **options):
    listed = engine.memories.list(bank, limit=1000, **options).items
    return sorted((m for m in listed if m.origin == origin), key=lambda m: (m.mentioned_at, m.id))


def evidence_count(engine, fact):
    counting = "SELECT count(*) FROM evidence WHERE memory_id = %s AND role = 'quote'"
    return sql(engine, counting, fact.id)[0][0]
