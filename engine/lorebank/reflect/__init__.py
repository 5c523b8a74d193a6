"""Reflect: gather memories, reason over them, check the citations."""
