"""Threads: the order in which passages were said."""

from datetime import timedelta

# Without a thread_id, passages further apart than this are not one conversation.
PAUSE = timedelta(minutes=30)
