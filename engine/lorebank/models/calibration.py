"""Learn what an embedder's cosines mean: one model's 0.8 is another's 0.2."""

import numpy as np

from lorebank.models.embedder import Embedder

_PAIRS = (
    ("When does the bakery open?", "The bakery opens at six on weekdays."),
    ("Who fixed the login bug?", "Priya patched the sign-in failure last night."),
    ("What does the cat eat?", "Our cat only touches tinned sardines."),
    ("Where is the spare key?", "I left the extra key under the blue flowerpot."),
    ("How much was the invoice?", "They billed us 4,200 euros for the repairs."),
    ("Why was the flight cancelled?", "Fog closed the airport, so the plane never left."),
    ("Which database does the shop use?", "The online store keeps its orders in Postgres."),
    ("What instrument does Leo play?", "Leo has been practising the cello since school."),
    ("How tall is the tower?", "The old tower rises 58 metres above the square."),
    ("What is the patient allergic to?", "Penicillin gives her a severe rash."),
    ("Who won the final?", "The northern team took the cup after extra time."),
    ("How do I prune roses?", "Cut each rose stem just above an outward-facing bud."),
)


def usual_cosines(embedder: Embedder) -> tuple[float, float]:
    """The mean cosine of a question with an unrelated text, and with its answer."""
    questions = np.stack([embedder.embed_query(question) for question, _ in _PAIRS])
    cosines = questions @ embedder.embed_passages([answer for _, answer in _PAIRS]).T
    own = np.eye(len(_PAIRS), dtype=bool)
    return float(cosines[~own].mean()), float(cosines[own].mean())
