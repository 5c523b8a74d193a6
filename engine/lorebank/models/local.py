"""A model on this machine, whichever way it runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from lorebank.errors import SetupError
from lorebank.models.exports import MANIFEST, TOKENIZER, Manifest, Role, exported
from lorebank.models.onnx_runner import Input, OnnxRunner

_MOST_CHARACTERS_A_TOKEN = 32


class Runner(Protocol):
    def run(
        self, inputs: Sequence[Input], deadline: float | None = None
    ) -> NDArray[np.float32]: ...


class LocalModel:
    def __init__(self, folder: Path) -> None:
        self.manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
        self._runner = _runner(folder, self.manifest)
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()

    def count(self, text: str) -> int:
        """The text's own tokens."""
        return len(self._tokenizer.encode(text, add_special_tokens=False))

    def marks(self, *, pair: bool) -> int:
        """How many tokens the model adds around a text or a pair."""
        return int(self._tokenizer.num_special_tokens_to_add(pair))

    def head(self, text: str, tokens: int) -> str:
        """The start of a text, up to a number of tokens."""
        text = text[: tokens * _MOST_CHARACTERS_A_TOKEN]
        offsets = self._tokenizer.encode(text, add_special_tokens=False).offsets
        return text if len(offsets) <= tokens else text[: offsets[tokens][0]]

    def run(self, inputs: Sequence[Input], deadline: float | None = None) -> NDArray[np.float32]:
        """One row for each input. The longest go first, so the cores finish together."""
        order = sorted(range(len(inputs)), key=lambda index: -len("".join(inputs[index])))
        return self._runner.run([inputs[index] for index in order], deadline)[np.argsort(order)]


def load_local(role: Role, name: str, cache_dir: Path) -> LocalModel:
    folder = exported(role, name, cache_dir)
    try:
        return LocalModel(folder)
    except Exception as error:  # onnxruntime and tokenizers raise nothing narrower
        advice = f"Check {role.setting}, or delete {folder} to prepare it again."
        raise SetupError(f"Cannot load {name!r}. {advice} ({error})") from error


def _runner(folder: Path, manifest: Manifest) -> Runner:
    if manifest.torch_because is None:
        return OnnxRunner(folder, manifest)
    from lorebank.models.torch_runner import TorchRunner

    return TorchRunner(manifest)
