"""What each signal is worth, in rank points. They are the same for every bank.

benchmarks/fit.py fits them, and prints them in this form.
"""

FUSION = {
    "similarity": 6.0,
    "keyword": 6.0,
    "neighbours": 1.0,
    "question_before": 1.7,
    "terms_nearby": 3.4,
    "conversation": 1.2,
    "subject_named": 2.8,
    "hop": 3.0,
    "terms_on_path": 5.0,
    "in_window": 3.5,
    "dated": 0.3,
    "gives_date": 1.5,
    "length": 0.5,
    "asks": -0.6,
}

# The cross-encoder's logit takes the place of a part of `similarity` and `keyword`.
RERANKING = {"logit": 0.4, "match": -0.5}

# The log odds that a text answers, which is its `score`, without the cross-encoder and with it.
RELEVANCE = {"base": -4.5, "affinity": 4.0, "coverage": 2.0}
RERANKED_RELEVANCE = {"base": -4.5, "affinity": 3.0, "coverage": 0.0, "verdict": 1.0}
