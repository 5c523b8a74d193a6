import subprocess
import sys

SCRIPT = """
import sys
from importlib.util import find_spec
from lorebank_api.lean import keep_torch_from_spacy
keep_torch_from_spacy()
import spacy
print("torch" in sys.modules, find_spec("torch") is not None)
"""


def test_spacy_is_imported_without_torch_which_stays_available():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split() == [
        "False",
        "True",
    ]
