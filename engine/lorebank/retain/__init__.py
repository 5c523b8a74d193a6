"""Retain: chunk, write, index, extract, resolve entities."""
