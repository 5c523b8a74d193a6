"""Installed outside the checkout, from a wheel or from git, `memory-api` does the same job."""

import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from serving import bank_url, client_for, server_process

ROOT = Path(__file__).parents[1]
PACKAGES = {
    "engine/lorebank": "lorebank",
    "api/lorebank_api": "lorebank_api",
    "migrations": "lorebank_migrations",
}
OFFLINE = ("--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir")


def run(*command, cwd=None):
    ended = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the sources as they are now, so that a build leaves the checkout alone."""
    copy = tmp_path_factory.mktemp("source")
    for folder in PACKAGES:
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    run("git", *author, "commit", "--no-gpg-sign", "--no-verify", "-m", "Copy", cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "--wheel-dir", folder, source)
    (built,) = folder.glob("*.whl")
    return built


def test_the_wheel_carries_every_source_and_data_file(source, wheel):
    wanted = {
        f"{package}/{path.relative_to(source / folder).as_posix()}"
        for folder, package in PACKAGES.items()
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    assert {"lorebank_api/story.json", "lorebank_migrations/env.py"} <= wanted
    with zipfile.ZipFile(wheel) as archive:
        assert wanted - set(archive.namelist()) == set()


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_memory_api_migrates_and_serves(source, wheel, origin, tmp_path, new_database):
    venv.create(tmp_path)
    python = tmp_path / "bin" / "python"
    # A plain path lends the dependencies, but not the hook that makes the checkout importable.
    (site,) = tmp_path.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    target = wheel if origin == "wheel" else f"git+{source.as_uri()}"
    run(python, "-m", "pip", "install", *OFFLINE, "--ignore-installed", "--no-compile", target)
    for package in PACKAGES.values():
        locate = f"from importlib.util import find_spec; print(find_spec({package!r}).origin)"
        assert Path(run(python, "-c", locate, cwd=tmp_path)).is_relative_to(site)

    program = tmp_path / "bin" / "memory-api"
    with (
        server_process(program=program, database_url=new_database()) as server,
        client_for(server.url) as http,
    ):
        assert http.put(bank_url("b"), json={"mission": "Sail"}).json()["mission"] == "Sail"
        assert (
            http.post(bank_url("b", "/memories/recall"), json={"query": "x"}).json()["results"]
            == []
        )
