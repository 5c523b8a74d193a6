import pytest

from defaults import script_defaults
from scaling.daemons import pgbouncer, postgres
from scripted import ScriptedLLM


@pytest.fixture(scope="module")
def server():
    """A scripted server of the module's own, which outlasts its processes."""
    with ScriptedLLM() as scripted:
        script_defaults(scripted)
        yield scripted


@pytest.fixture(scope="module")
def pooler():
    """The port of a PgBouncer that has far fewer connections than its clients have."""
    with postgres() as upstream, pgbouncer(upstream, pool_size=6) as port:
        yield port
