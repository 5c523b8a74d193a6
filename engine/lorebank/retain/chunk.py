"""Divides a document into the passages that are stored and searched."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from lorebank.text.pieces import pieces
from lorebank.text.sentences import trim
from lorebank.text.turns import heading_of, is_conversation, speaker_of

_LINE = re.compile(r"\S[^\n]*")


@dataclass(frozen=True)
class Chunk:
    """A passage, with the whitespace that it takes to put its document together again."""

    text: str
    lead: str
    trail: str
    speaker: str | None


class _Block(NamedTuple):
    start: int
    end: int
    speaker: str | None


def chunk(text: str, count_tokens: Callable[[str], int], limit: int) -> list[Chunk]:
    """One chunk for each turn or paragraph, or several for one of more than `limit` tokens."""
    chunks, position, last = [], 0, len(text.rstrip())
    for block in _join_lead_ins(text, _carry_speakers(list(_blocks(text)))):
        for start, end in pieces(text, (block.start, block.end), count_tokens, limit):
            trail = text[end:] if end == last else ""
            chunks.append(Chunk(text[start:end], text[position:start], trail, block.speaker))
            position = end
    return chunks


def _paragraphs(text: str) -> Iterator[list[re.Match[str]]]:
    """The lines of each paragraph. A blank line inside a code fence does not end one."""
    lines: list[re.Match[str]] = []
    fenced = False
    for line in _LINE.finditer(text):
        if lines and not fenced and text.count("\n", lines[-1].end(), line.start()) > 1:
            yield lines
            lines = []
        lines.append(line)
        fenced ^= line[0].startswith("```") and line[0].count("```") == 1
    if lines:
        yield lines


def _blocks(text: str) -> Iterator[_Block]:
    for lines in _paragraphs(text):
        start, end = trim(text, lines[0].start(), lines[-1].end())
        speaker = None
        if is_conversation([line[0] for line in lines]):
            speaker = speaker_of(text[start:end])
            for line in lines[1:]:
                if next_speaker := speaker_of(line[0]):
                    yield _Block(*trim(text, start, line.start()), speaker)
                    start, speaker = line.start(), next_speaker
        yield _Block(start, end, speaker)


def _carry_speakers(blocks: list[_Block]) -> list[_Block]:
    """In a conversation, a paragraph with no label goes on with the turn before it."""
    turns = sum(block.speaker is not None for block in blocks)
    if not turns or (turns == 1 and not blocks[0].speaker):
        return blocks
    carried, speaker = [], None
    for block in blocks:
        speaker = block.speaker or speaker
        carried.append(block._replace(speaker=speaker))
    return carried


def _join_lead_ins(text: str, blocks: list[_Block]) -> Iterator[_Block]:
    start = None
    for block, following in zip(blocks, [*blocks[1:], None], strict=False):
        start = block.start if start is None else start
        if following and _leads_in(text[block.start : block.end], text, following):
            continue
        yield block._replace(start=start)
        start = None


def _leads_in(passage: str, text: str, following: _Block) -> bool:
    after = text[following.start : following.end]
    if len(passage) > 120 or (following.speaker and speaker_of(after)):
        return False
    if passage.endswith((":", "：")):
        return True
    if passage.startswith("#") or not (after.startswith("#") or _is_bare(after)):
        title = passage.rstrip("=-").rstrip()
        return "\n" not in title and heading_of(f"{title}\nText") is not None
    return False


def _is_bare(passage: str) -> bool:
    """Whether it could be a title itself: a run of such lines is a list, not a heading."""
    return "\n" not in passage and passage[0].isalnum() and bool(heading_of(f"{passage}\nText"))
