"""CrewAI 1.9.3 alone."""

import pytest
from crews import held

import lorebank_crewai


def test_importing_the_newer_class_names_the_right_one():
    with pytest.raises(ImportError, match=r"1\.9\.3 is installed.*LorebankStorage"):
        from lorebank_crewai import LorebankMemory  # noqa: F401


def test_the_storage_can_be_used_directly(bank):
    storage = lorebank_crewai.LorebankStorage(bank_id=bank)
    storage.save("The ferry leaves at nine.", {"pier": "east"})

    (found,) = storage.search("When does the ferry leave?", limit=1, score_threshold=0.6)
    assert found["content"].endswith(": The ferry leaves at nine.")
    assert found["metadata"] == {"pier": "east"}
    storage.reset()
    assert not held(bank)
