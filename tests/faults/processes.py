"""Processes that a test starts, kills and starts again."""

import re
import signal
import subprocess
import zlib
from contextlib import suppress

import numpy as np
import psutil

from serving import environment
from support import eventually


def word_vectors(texts):
    """Embeddings that cost nothing: texts are as close as the words that they share."""
    vectors = np.zeros((len(texts), 32))
    vectors[:, 0] = 0.1
    for vector, text in zip(vectors, texts, strict=True):
        for word in re.findall(r"\w+", text.lower()):
            vector[zlib.crc32(word.encode()) % 32] += 1
    return vectors


def scripted_models(llm):
    """Settings that take both the LLM and the embeddings from this scripted server."""
    llm.on_embeddings(word_vectors)
    return {
        "llm_base_url": llm.url,
        "llm_model": "scripted",
        "embedding_base_url": llm.url,
        "embedding_model": "words",
    }


class Program:
    """A command that is up once it has printed its greeting. All its runs share one log."""

    def __init__(self, command, greeting, log, **settings):
        assert settings.keys() & {"data_dir", "database_url"}, "it would use the tester's own data"
        self._command, self._greeting, self._settings = command, greeting, settings
        self.log = log
        self.process = self.greeted = None

    def start(self):
        with self.log.open("ab") as output:
            self._offset = output.tell()
            self.process = subprocess.Popen(
                self._command, env=environment(**self._settings), stdout=output, stderr=output
            )

    def wait_until_up(self):
        self.greeted = eventually(self._greeted, seconds=180)

    def kill(self):
        self.greeted = None
        if self.process:
            self.process.kill()
            self.process.wait()

    def _greeted(self):
        ended = self.process.poll() is not None
        with self.log.open("rb") as log:
            log.seek(self._offset)
            output = log.read().decode(errors="replace")
        found = re.search(self._greeting, output)
        assert found or not ended, output
        return found


def kill_postgres(data_dir, *, backends=False):
    """kill -9 the postmaster of this data folder, and if asked, its children with it."""
    cluster = (data_dir / "postgres" / "cluster").resolve()
    postmaster = psutil.Process(int((cluster / "postmaster.pid").read_text().split()[0]))
    assert postmaster.name().startswith("postgres")
    assert cluster.samefile(postmaster.cwd()), "the pid is another program's"
    for process in [postmaster, *(postmaster.children() if backends else ())]:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGKILL)
