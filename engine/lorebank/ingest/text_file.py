"""Plain text and Markdown, which are readable as they are."""

import re

from lorebank.ingest.decoding import decode
from lorebank.ingest.entries import Entry
from lorebank.types.files import IngestOptions


def read_text(data: bytes, options: IngestOptions) -> list[Entry]:
    lines = decode(data, options.encoding).replace("\xa0", " ").replace("\f", "\n").split("\n")
    text = "\n".join(line.rstrip() for line in lines)
    return [Entry(re.sub(r"\n{3,}", "\n\n", text).strip("\n"))]
