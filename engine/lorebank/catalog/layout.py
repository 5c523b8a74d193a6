"""Which of a graph's links to draw, and where its nodes go."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

LINKS_EACH = 3

Pair = tuple[str, str]


def strongest(counts: Mapping[Pair, int], focus: str | None) -> dict[Pair, int]:
    """The links that are among the strongest of either end, and all those of the focus."""
    passed: Counter[str] = Counter()
    kept = {}
    for pair in sorted(counts, key=lambda pair: (-counts[pair], pair)):
        if focus in pair or min(passed[end] for end in pair) < LINKS_EACH:
            kept[pair] = counts[pair]
        passed.update(pair)
    return kept


def layout(nodes: Sequence[str], links: Iterable[Pair]) -> dict[str, tuple[float, float]]:
    """Places from -1 to 1, about as far apart as the nodes are in links. The same every time."""
    if len(nodes) < 2:
        return dict.fromkeys(nodes, (0.0, 0.0))
    import networkx  # with scipy it takes a second, and most processes never draw

    graph: networkx.Graph[str] = networkx.Graph()
    graph.add_nodes_from(nodes)
    graph.add_edges_from(links)
    steps = dict(networkx.all_pairs_shortest_path_length(graph))
    apart = min(3, 1 + max(max(row.values()) for row in steps.values()))
    distances = {a: {b: float(steps[a].get(b, apart)) for b in nodes} for a in nodes}
    start = networkx.spring_layout(graph, seed=0, iterations=30)
    places = networkx.kamada_kawai_layout(graph, dist=distances, pos=start)
    return {node: (round(float(x), 4), round(float(y), 4)) for node, (x, y) in places.items()}
