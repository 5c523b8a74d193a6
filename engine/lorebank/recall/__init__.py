"""Recall: four strategies, then fuse, rerank, weigh and pack."""
