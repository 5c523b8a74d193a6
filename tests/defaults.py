"""What the scripted LLM answers unless a test says otherwise."""

import json

from lorebank.text.sentences import sentence_spans


def passages_in(request):
    """The numbered passages of an extraction prompt."""
    lines = (json.loads(line) for line in request.user.split("\n"))
    return [line for line in lines if "n" in line]


def fact(text, quote=None, entities=(), **fields):
    """One claim of an extraction. By default it quotes its own text."""
    named = [{"name": name, "type": "other"} for name in entities]
    return {"text": text, "quote": quote or text, "entities": named, **fields}


def a_fact_a_sentence(request):
    return {
        "facts": [
            fact(passage["text"][start:end], passage=passage["n"])
            for passage in passages_in(request)
            for start, end in sentence_spans(passage["text"])
        ]
    }


def script_defaults(llm):
    llm.on("Extraction", a_fact_a_sentence)
    llm.on("Verdicts", {"verdicts": []})
    llm.on("Observations", {"observations": []})
