"""The only seams to models: the LLM, the embedder, the reranker and spaCy."""
