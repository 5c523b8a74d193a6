import pytest

from serving import client_for, serving


@pytest.fixture(scope="session")
def url(memory):
    """A server with no LLM."""
    with serving(memory) as address:
        yield address


@pytest.fixture(scope="session")
def http(url):
    with client_for(url) as client:
        yield client


@pytest.fixture(scope="session")
def llm_url(llm_engine):
    with serving(llm_engine) as address:
        yield address


@pytest.fixture
def thinking_url(llm_url, thinking):
    """A server with the scripted LLM."""
    return llm_url
