"""Upkeep: how a bank learns, changes and forgets."""
