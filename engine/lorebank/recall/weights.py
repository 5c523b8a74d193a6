"""What each signal is worth, in rank points. They are the same for every bank.

benchmarks/fit.py fits them.
"""

FUSION = {
    "similarity": 5.55,  # its embedding is near the query's
    "keyword": 6.05,  # it has the query's terms
    "neighbours": 0.92,  # the passages before and after it match better than it does
    "question_before": 1.85,  # and the one before it is a question
    "terms_nearby": 3.31,  # its passage, facts or neighbours have the terms that it lacks
    "conversation": 1.29,  # something else said that day in its thread matches better
    "subject_named": 2.41,  # the query names its speaker or its heading
    "hop": 2.43,  # a rare entity or a cause leads to it from a good hit, or from the query
    "terms_on_path": 6.07,  # and each of the two has terms that the other lacks
    "in_window": 3.44,  # it falls in the period that the query asks about
    "dated": 0.43,  # it says when something happened
    "gives_date": 1.34,  # and the query asks when
    "length": 0.41,
    "asks": -0.64,  # it ends in a question
}

# The cross-encoder's logit takes the place of a part of `similarity` and `keyword`.
RERANKING = {"logit": 0.36, "match": -0.26}

# The log odds that a text answers, which give its `score`, without the cross-encoder and with it.
RELEVANCE = {"base": -7.38, "affinity": 8.25, "coverage": 1.42}
RERANKED_RELEVANCE = {"base": -6.81, "affinity": 5.74, "verdict": 1.26}
