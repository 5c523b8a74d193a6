"""Run the strategies on one bank, and collect what they say of each candidate."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain

from lorebank.recall import graph, keyword, semantic, temporal
from lorebank.recall.fuse import match
from lorebank.recall.keyword import Keywords
from lorebank.recall.pool import Candidate, load_pool
from lorebank.recall.probe import Probe
from lorebank.recall.stopwatch import Stopwatch
from lorebank.types.recall import RecallRequest, Strategy

_SEED_SPREAD = 0.5  # a hit that is this far behind the best is too weak to walk from


@dataclass(frozen=True)
class Gathered:
    candidates: list[Candidate]
    lists: dict[Strategy, list[str]]
    """The ids that each strategy found, best first."""
    term_shares: dict[str, float]
    """Each searched term's share of the query's rarity, in the order of the terms' bits."""

    @property
    def listed(self) -> set[str]:
        return set(chain(*self.lists.values()))


def gather(probe: Probe, request: RecallRequest, watch: Stopwatch) -> Gathered:
    wanted = request.strategies
    with watch.stage("semantic"):
        cosines = semantic.search(probe) if probe.vector else {}
    with watch.stage("keyword"):
        keywords = keyword.search(probe) if "keyword" in wanted else Keywords({}, {})
    with watch.stage("temporal"):
        dated = temporal.search(probe)
    whole = _whole_rarity(probe, keywords)
    first = _first_ranking(probe, cosines, keywords, whole)
    with watch.stage("graph"):
        named = graph.from_query(probe)
        hops = request.hops if "graph" in wanted else 0
        walked = graph.walk(probe, _seeds(probe, first, named), hops)
    links = {**named, **walked}
    lists: dict[Strategy, list[str]] = {
        "semantic": list(cosines),
        "keyword": list(keywords.matches),
        "graph": sorted(links, key=lambda key: -links[key].strength),
        "temporal": dated,
    }
    shares = {term: idf / whole for term, idf in keywords.idfs.items()}
    with watch.stage("pool"):
        best = [*first][: probe.effort.expanded] + dated[: probe.effort.expanded // 4]
        candidates = load_pool(probe, set(chain(*lists.values())), best)
        _annotate(probe, candidates, keywords, whole, links)
    return Gathered(candidates, {name: lists[name] for name in wanted}, shares)


def share_of(bits: int, shares: Iterable[float]) -> float:
    return sum(share for number, share in enumerate(shares) if bits >> number & 1)


def _whole_rarity(probe: Probe, keywords: Keywords) -> float:
    """The summed IDF of the query. A term that the bank lacks counts as one of its rarest."""
    unknown = len(probe.query.terms) - len(probe.bank.holders)
    return sum(keywords.idfs.values()) + unknown * probe.bank.idf(1) or 1.0


def _first_ranking(
    probe: Probe, cosines: Mapping[str, float], keywords: Keywords, whole: float
) -> dict[str, float]:
    """A rough order, to choose the hits to look around and to walk from."""
    floor = min(cosines.values(), default=probe.space.unrelated)
    scores = {
        key: match(
            probe.space.similarity(cosines.get(key, floor)) if probe.query.latin else 0,
            keywords.matches[key].bm25 / whole if key in keywords.matches else 0,
        )
        for key in {**cosines, **keywords.matches}
    }
    return dict(sorted(scores.items(), key=lambda pair: -pair[1]))


def _seeds(
    probe: Probe, first: Mapping[str, float], named: Mapping[str, graph.Link]
) -> dict[str, float]:
    top = max(first.values(), default=0)
    strengths = {key: 1 - (top - score) / _SEED_SPREAD for key, score in first.items()}
    for key, link in named.items():
        strengths[key] = max(strengths.get(key, 0), link.strength * (1 if link.to_subject else 0.5))
    best = sorted(strengths.items(), key=lambda pair: -pair[1])[: probe.effort.seeds]
    return {key: strength for key, strength in best if strength > 0}


def _annotate(
    probe: Probe,
    candidates: list[Candidate],
    keywords: Keywords,
    whole: float,
    links: Mapping[str, graph.Link],
) -> None:
    for candidate in candidates:
        candidate.link = links.get(candidate.id)
        if found := keywords.matches.get(candidate.id):
            candidate.bm25, candidate.terms = found
            candidate.keyword = found.bm25 / whole
            candidate.coverage = share_of(found.terms, keywords.idfs.values()) / whole
        # With no vector to compare, its words stand in for its meaning.
        cosine = candidate.cosine
        candidate.similarity = (
            candidate.coverage if cosine is None else probe.space.similarity(cosine)
        )
