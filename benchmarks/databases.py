"""What a pooler or Citus adds to each request: the same bank in several databases."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.corpus import Bank
from benchmarks.measures import delays
from benchmarks.quality import Figures, ask, load
from benchmarks.servers import lorebank


def side_by_side(urls: Sequence[str], bank: Bank) -> Figures:
    """The figures go by each URL's place, since a URL may hold a password."""
    with ExitStack() as stack:
        unused = Path(stack.enter_context(TemporaryDirectory()))
        servers = {
            str(place): stack.enter_context(lorebank(unused, database_url=url))
            for place, url in enumerate(urls, 1)
        }
        for server in servers.values():
            server.warm_up()
        recalls = {key: partial(s.recall, bank.name, budget="low") for key, s in servers.items()}
        return {
            "retained_per_s": {key: round(load(each, bank), 1) for key, each in servers.items()},
            "ms": delays([question.query for question in bank.questions], **recalls),
            "recall_at_10": {
                key: ask(each, [bank], budget="low")["recall_at_10"]
                for key, each in servers.items()
            },
        }
