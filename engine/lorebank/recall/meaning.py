"""The query as the embedder understands it."""

from dataclasses import dataclass

from lorebank.models.calibration import centre_of
from lorebank.models.embedder import Embedder
from lorebank.recall.query import Query
from lorebank.store.vectors import Space, Vector

_FOREIGN_TRUST = 0.2  # in an English embedder's opinion of another script


@dataclass(frozen=True)
class Meaning:
    """Similarity ranks texts for one query. Affinity compares across queries, so it scores them."""

    space: Space
    vector: Vector
    centred: Vector
    offset: float
    trust: float

    def similarity(self, cosine: float) -> float:
        return self.trust * self.space.similarity(cosine)

    def affinity(self, centred_product: float) -> float:
        return self.trust * (centred_product + self.offset)


def meaning_of(query: Query, embedder: Embedder, space: Space) -> Meaning:
    vector = embedder.embed_query(query.text)
    centred, offset = centre_of(embedder).affinity(vector)
    return Meaning(space, vector, centred, offset, 1 if query.understood else _FOREIGN_TRUST)
