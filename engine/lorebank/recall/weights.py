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
    "gives_date": 1.5,
    "length": 0.5,
    "asks": -0.6,
}

RERANKER = 0.4  # for each unit of the cross-encoder's logit
