"""Turn a request's items into the rows of their passages. Nothing here touches the database."""

import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from lorebank.models.embedder import Embedder
from lorebank.retain.chunk import chunk
from lorebank.store.ids import hash64
from lorebank.types.retain import Item, RetainRequest

MAX_PASSAGE_TOKENS = 320

# The block in which clients render recalled memories for a prompt.
_RECALLED = re.compile(
    r"<lorebank-memories>(?:(?!<lorebank-memories>).)*?</lorebank-memories>", re.S
)

Passage = dict[str, Any]
"""Values for a row of `memories`."""


@dataclass
class Draft:
    """What a request says of one document."""

    append: bool
    passages: list[Passage] = field(default_factory=list)


def document_ids(request: RetainRequest, operation_id: str) -> list[str]:
    """Each item's document. A request that is sent again arrives at the same ids."""
    return [
        item.document_id or str(uuid5(NAMESPACE_OID, f"{operation_id}/{number}"))
        for number, item in enumerate(request.items)
    ]


def drafts(
    request: RetainRequest, ids: list[str], embedder: Embedder, now: datetime
) -> dict[str, Draft]:
    limit = min(MAX_PASSAGE_TOKENS, embedder.max_tokens)
    documents: dict[str, Draft] = {}
    for item, document_id in zip(request.items, ids, strict=True):
        draft = documents.setdefault(document_id, Draft(append=item.update_mode == "append"))
        shared = {"document_id": document_id, **_shared(item, request, now)}
        pieces = chunk(_RECALLED.sub("", item.content), embedder.count_tokens, limit)
        for number, piece in enumerate(pieces):
            joint = "\n" if draft.passages and not number else ""
            own = {"lead": joint + piece.lead, "trail": piece.trail, "speaker": piece.speaker}
            draft.passages.append({**shared, **own, **text_columns(piece.text)})
    return documents


def text_columns(text: str) -> dict[str, Any]:
    return {"text": text, "text_hash": hash64(" ".join(text.casefold().split()))}


def _shared(item: Item, request: RetainRequest, now: datetime) -> dict[str, Any]:
    tags = sorted({*item.tags, *request.document_tags})
    said_at = item.timestamp or now
    given = item.model_dump(
        mode="json", include={"timestamp", "importance", "entities"}, exclude_defaults=True
    )
    return {
        "origin": "verbatim",
        "type": "world",
        "thread_id": item.thread_id,
        "thread": hash64(item.thread_id) if item.thread_id else hash64(tags, item.context),
        "context": item.context,
        "tags": tags,
        "metadata": item.metadata,
        "given": given if request.extract else {**given, "extract": False},
        "category": item.category,
        "importance": item.importance or 1.0,
        "said_at": said_at,
        "utc_offset": int((said_at.utcoffset() or timedelta()).total_seconds()),
        "expires_at": item.expires_at,
    }
