"""The cache of exported models. A child process fills it, so that this one never imports torch."""

import hashlib
import re
import shutil
import subprocess
import sys
from enum import StrEnum
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel

from lorebank.errors import SetupError

VERSION = 2  # raise it when an export's contents change
MANIFEST, GRAPH, TOKENIZER, FAILURE = "manifest.json", "model.onnx", "tokenizer.json", "failure.txt"


class Role(StrEnum):
    EMBEDDING = "embedding"
    RERANKER = "reranker"

    @property
    def setting(self) -> str:
        return f"LOREBANK_{self.name}_MODEL"


class Manifest(BaseModel, frozen=True):
    """What serving has to know of a model."""

    role: Role
    name: str
    dimensions: int
    max_tokens: int
    query_prefix: str = ""
    passage_prefix: str = ""
    torch_because: str | None = None


def exported(role: Role, name: str, cache_dir: Path) -> Path:
    """The folder of a model's export, which is made now if there is none."""
    folder = cache_dir / "models" / _folder_name(role, name)
    if (folder / MANIFEST).exists():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not (folder / MANIFEST).exists():
                _export(role, name, folder)
    except OSError as error:
        raise SetupError(f"Cannot write to LOREBANK_CACHE_DIR: {error}") from error
    return folder


def _export(role: Role, name: str, folder: Path) -> None:
    draft = folder.with_name(f"{folder.name}.draft")
    for leftover in (draft, folder):
        shutil.rmtree(leftover, ignore_errors=True)
    draft.mkdir()
    print(f"Fetching and preparing {name}. This happens once.", file=sys.stderr, flush=True)
    command = [sys.executable, "-P", "-m", "lorebank.models.exporter", role, name, str(draft)]
    child = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    if child.returncode == 0:
        draft.rename(folder)
        return
    failure = draft / FAILURE
    why = failure.read_text("utf-8") if failure.exists() else f"exit status {child.returncode}"
    shutil.rmtree(draft)
    raise SetupError(f"Cannot load {name!r}. Check {role.setting} and the network. ({why})")


def _folder_name(role: Role, name: str) -> str:
    digest = hashlib.sha256(repr((VERSION, role.value, name, _stamps(Path(name)))).encode())
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', name)[-60:].strip('-')}-{digest.hexdigest()[:12]}"


def _stamps(source: Path) -> list[tuple[str, int, int]]:
    """Tell a model's own folder from what it held before."""
    files = sorted(path for path in source.rglob("*") if path.is_file())
    return [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
