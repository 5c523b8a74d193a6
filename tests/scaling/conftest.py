import pytest

from scaling.daemons import pgbouncer, postgres


@pytest.fixture(scope="module")
def pooler():
    """The port of a PgBouncer that has far fewer connections than its clients have."""
    with postgres() as upstream, pgbouncer(upstream, pool_size=6) as port:
        yield port
