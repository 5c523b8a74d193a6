import pytest

from defaults import script_defaults
from faults.processes import scripted_models
from scripted import ScriptedLLM


@pytest.fixture(scope="module")
def server():
    """A scripted server of the module's own, which outlasts each test's engine."""
    with ScriptedLLM() as scripted:
        script_defaults(scripted)
        yield scripted


@pytest.fixture(scope="module")
def models(server):
    return scripted_models(server)
