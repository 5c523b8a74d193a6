"""What each budget spends."""

from dataclasses import dataclass
from types import MappingProxyType


@dataclass(frozen=True)
class Effort:
    depth: int
    """How many memories the semantic and the keyword strategy each list."""
    expanded: int
    """How many of the best hits bring the passages around them."""
    seeds: int
    """How many of the best hits the graph walks from."""
    fan_out: int
    """How many memories one entity leads to."""
    reranked: int
    """How many candidates the cross-encoder reads."""
    rerank_tokens: int
    """And how many tokens of them in all, so that long passages cost no more than short ones."""
    patience: int
    """The reranker's deadline, as a multiple of the setting."""
    results: int
    """The default `limit`."""


EFFORTS = MappingProxyType(
    {
        "low": Effort(30, 10, 3, 6, reranked=0, rerank_tokens=0, patience=0, results=20),
        "mid": Effort(100, 30, 4, 12, reranked=16, rerank_tokens=1800, patience=1, results=50),
        "high": Effort(200, 60, 6, 24, reranked=40, rerank_tokens=5000, patience=3, results=150),
    }
)
