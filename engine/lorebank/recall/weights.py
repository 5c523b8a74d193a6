"""How much each signal counts. The same for every bank."""

KEYWORD_SHARE = 1.0  # of a match, beside its similarity

FUSION = {
    "similarity": 4.0,
    "keyword": 4.0,
    "before": 1.0,
    "asked": 1.5,
    "after": 1.0,
    "conversation": 1.0,
    "subject": 1.5,
    "naming": 0.5,
    "hop": 1.5,
    "hop_to_subject": 1.5,
    "window": 2.5,
    "dated": 1.0,
    "length": 0.8,
    "asks": -0.3,
}

RERANKER = 0.4  # of the cross-encoder's logit, beside the fused score
