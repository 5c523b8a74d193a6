"""Measures recall against labelled corpora and a peer. See docs/performance.md."""
