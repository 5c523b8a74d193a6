"""Run the strategies on one bank, and collect what they say of each candidate."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain

from lorebank.recall import graph, keyword, semantic, temporal
from lorebank.recall.keyword import Keywords
from lorebank.recall.meaning import Meaning
from lorebank.recall.pool import Candidate, load_pool
from lorebank.recall.probe import Probe
from lorebank.recall.stopwatch import Stopwatch
from lorebank.types.recall import RecallRequest, Strategy

_SEED_SPREAD = 0.6  # a hit that matches this much less than the best is too weak to walk from
_WORDS_ALONE = 1.6  # the usual affinity of a text that has all of the query's terms


@dataclass(frozen=True)
class Gathered:
    candidates: list[Candidate]
    lists: dict[Strategy, list[str]]
    """The ids that each strategy found, best first."""
    keywords: Keywords

    @property
    def listed(self) -> set[str]:
        return set(chain(*self.lists.values()))


def gather(probe: Probe, request: RecallRequest, watch: Stopwatch) -> Gathered:
    wanted = request.strategies
    with watch.stage("semantic"):
        cosines = semantic.search(probe)
    with watch.stage("keyword"):
        keywords = keyword.search(probe) if "keyword" in wanted else Keywords()
    with watch.stage("temporal"):
        dated = temporal.search(probe)
    with watch.stage("graph"):
        first = _first_ranking(probe.meaning, cosines, keywords)
        named = graph.from_query(probe)
        hops = request.hops if "graph" in wanted else 0
        links = {**named, **graph.walk(probe, _seeds(probe, first, named), hops)}
    lists: dict[Strategy, list[str]] = {
        "semantic": list(cosines),
        "keyword": list(keywords.matches),
        "graph": sorted(links, key=lambda key: -links[key].strength),
        "temporal": dated,
    }
    with watch.stage("pool"):
        best = [*first][: probe.effort.expanded] + dated[: probe.effort.expanded // 4]
        candidates = load_pool(probe, set(chain(*lists.values())), best)
        for candidate in candidates:
            _annotate(candidate, probe, keywords, links)
    return Gathered(candidates, {name: lists[name] for name in wanted}, keywords)


def _first_ranking(
    meaning: Meaning | None, cosines: Mapping[str, float], keywords: Keywords
) -> dict[str, float]:
    """A rough order, to choose the hits to look around and to walk from."""
    similar = (
        {key: meaning.similarity(cosine) for key, cosine in cosines.items()} if meaning else {}
    )
    floor = min(similar.values(), default=0)
    matches = {
        key: similar.get(key, floor) + keywords.strength(key)
        for key in {**similar, **keywords.matches}
    }
    return dict(sorted(matches.items(), key=lambda pair: -pair[1]))


def _seeds(
    probe: Probe, first: Mapping[str, float], named: Mapping[str, graph.Link]
) -> dict[str, float]:
    top = max(first.values(), default=0)
    strengths = {key: 1 - (top - match) / _SEED_SPREAD for key, match in first.items()}
    for key, link in named.items():
        strengths[key] = max(strengths.get(key, 0), link.strength)
    best = sorted(strengths.items(), key=lambda pair: -pair[1])[: probe.effort.seeds]
    return {key: strength for key, strength in best if strength > 0}


def _annotate(
    candidate: Candidate, probe: Probe, keywords: Keywords, links: Mapping[str, graph.Link]
) -> None:
    candidate.link = links.get(candidate.id)
    if found := keywords.matches.get(candidate.id):
        candidate.bm25, candidate.terms, candidate.coverage = found
        candidate.keyword = keywords.strength(candidate.id)
    meaning, cosine, centred = probe.meaning, candidate.cosine, candidate.centred_product
    if meaning and cosine is not None and centred is not None:
        candidate.similarity = meaning.similarity(cosine)
        candidate.affinity = meaning.affinity(centred)
    if cosine is None or not probe.query.understood:  # its words stand in for its meaning
        candidate.similarity = max(candidate.similarity, candidate.coverage)
        candidate.affinity = max(candidate.affinity, _WORDS_ALONE * candidate.coverage)
