import pytest

from serving import client_for


@pytest.fixture(scope="session")
def http(url):
    with client_for(url) as client:
        yield client


@pytest.fixture
def thinking_url(llm_url, thinking):
    """A server with the scripted LLM."""
    return llm_url
