"""Recall with extraction on. A scripted LLM replays the corpus's own reference facts."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.corpus import Bank
from benchmarks.quality import Figures, ask, load
from benchmarks.servers import lorebank
from defaults import passages_in, script_defaults
from lorebank.text.proper_names import proper_names
from lorebank.text.sentences import sentence_spans
from lorebank.text.terms import terms
from lorebank.text.tokens import estimate_tokens
from scripted import ScriptedLLM


def extraction(data: Path, banks: Sequence[Bank]) -> Figures:
    claims = _claims_by_turn(banks)

    def replay(request: Any) -> Any:
        passages = passages_in(request)
        return {"facts": [{**c, "passage": p["n"]} for p in passages for c in claims[p["text"]]]}

    with ScriptedLLM() as llm, lorebank(data, llm_base_url=llm.url, llm_model="replay") as server:
        script_defaults(llm)
        llm.on("Extraction", replay)
        for bank in banks:
            load(server, bank)
        figures = {budget: ask(server, banks, budget=budget) for budget in ("low", "mid")}
        return {**figures, "per_1000_source_tokens": _cost(llm.requests, banks)}


def _claims_by_turn(banks: Sequence[Bank]) -> dict[str, list[dict[str, Any]]]:
    """A reference fact has no quotation, so it gets the sentence that shares most of its words."""
    claims = defaultdict(list)
    for bank in banks:
        turns = {item.id: item.content.strip() for item in bank.items}
        for fact in bank.reference_facts:
            if turn := next((turns[key] for key in fact.sources if key in turns), None):
                sentences = [turn[start:end] for start, end in sentence_spans(turn)]
                quote = max(sentences, key=lambda s: len(set(terms(s)) & set(terms(fact.text))))
                named = [{"name": n.text, "type": n.type} for n in proper_names(fact.text)]
                claims[turn].append({"text": fact.text, "quote": quote, "entities": named})
    return claims


def _cost(requests: Sequence[Any], banks: Sequence[Bank]) -> Figures:
    thousands = sum(estimate_tokens(item.content) for b in banks for item in b.items) / 1000
    calls, tokens = Counter(request.name for request in requests), Counter[str]()
    for request in requests:
        tokens[request.name] += estimate_tokens(request.text)
    return {
        name: {
            "calls": round(count / thousands, 2),
            "prompt_tokens": round(tokens[name] / thousands),
        }
        for name, count in calls.items()
    }
