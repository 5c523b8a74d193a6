"""`lorebank-client` works in an environment that holds only what it declares."""

import shutil
import subprocess
import sys
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from serving import serving

SOURCE = Path(__file__).parents[2] / "integrations"
OFFLINE = ("--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir")
PROGRAM = """
import importlib.util, sys
from lorebank_client import Client, render
from lorebank_client.binding import Binding

assert not any(map(importlib.util.find_spec, ["lorebank", "torch", "psycopg", "openai", "mcp"]))
assert all(map(importlib.util.find_spec, ["lorebank_agents", "lorebank_crewai"]))
bound = Binding(sys.argv[2], client=Client(sys.argv[1]), strict=True)
bound.save("Mira keeps bees.")
print(render(bound.search("Who keeps bees?")))
try:
    import lorebank_agents
except ImportError as error:
    print(error)
"""


def run(*command, cwd=None):
    ended = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def link_dependencies(requirements, site):
    """Put the declared dependencies, and theirs, into an environment, with no network."""
    for requirement in map(Requirement, requirements):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            found = distribution(requirement.name)
            for name in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
                if not (site / name).exists():
                    (site / name).symlink_to(found.locate_file(name))
            link_dependencies(found.requires or (), site)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    copy = tmp_path_factory.mktemp("repository")
    leftovers = shutil.ignore_patterns("__pycache__", "*.egg-info", "build", ".*")
    shutil.copytree(SOURCE, copy / "integrations", ignore=leftovers)
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run("git", *author, "commit", "--no-gpg-sign", "--no-verify", "-m", "Copy", cwd=copy)
    return copy


@pytest.mark.parametrize("way", ["path", "wheel", "git"])
def test_it_installs_and_works_in_a_clean_environment(repository, way, tmp_path, memory, bank):
    pip, source = (sys.executable, "-m", "pip"), repository / "integrations"
    if way == "wheel":
        run(*pip, "wheel", *OFFLINE, "--wheel-dir", tmp_path, source)
        (source,) = tmp_path.glob("*.whl")
    elif way == "git":
        source = f"git+{repository.as_uri()}#subdirectory=integrations"
    venv.create(tmp_path / "venv", symlinks=True)
    (site,) = tmp_path.glob("venv/lib/python*/site-packages")
    run(*pip, "install", *OFFLINE, "--target", site, source)
    project = tomllib.loads((SOURCE / "pyproject.toml").read_text())["project"]
    link_dependencies(project["dependencies"], site)
    with serving(memory) as url:
        output = run(tmp_path / "venv/bin/python", "-I", "-c", PROGRAM, url, bank, cwd=tmp_path)
    assert "Mira keeps bees." in output and "install lorebank-client[agents]" in output
    assert (site / "lorebank_client/py.typed").exists()
