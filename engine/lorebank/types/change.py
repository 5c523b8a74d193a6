"""Corrections, a memory's history, and consolidation."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from lorebank.types.fields import FilledText, Moment, Reply, Request, Text
from lorebank.types.retain import MAX_CONTEXT_LENGTH

MAX_CORRECTION_LENGTH = 4_000

_UNSUPPORTED = {
    "state": "to withdraw a memory, delete it; to undo a correction, delete the correction",
    "reason": "it would not be kept; put it in context",
    **dict.fromkeys(
        ("tags", "metadata", "category", "importance", "expires_at"),
        "a correction keeps the memory's own; to change it, retain the document again",
    ),
}


class Correction(Request):
    """What a memory should have said. Whatever is left out is as in the memory."""

    text: Annotated[FilledText, Field(max_length=MAX_CORRECTION_LENGTH)]
    mentioned_at: Moment | None = None
    """When things changed. Without it the memory was always wrong, and its time is taken over."""
    context: Annotated[Text, Field(max_length=MAX_CONTEXT_LENGTH)] | None = None
    occurred_start: Moment | None = None
    """With `occurred_end`, when it happened. By default a date in the text says so."""
    occurred_end: Moment | None = None
    fact_type: Literal["world", "experience"] | None = None
    """Only for an extracted fact."""
    entities: tuple[Annotated[FilledText, Field(max_length=200)], ...] | None = Field(
        None, max_length=100
    )
    """By default, the names in the text."""
    resolve_entities: Literal[True] = True
    """Names always resolve to the bank's entities."""

    @model_validator(mode="before")
    @classmethod
    def _supported(cls, data: Any) -> Any:
        for name, advice in _UNSUPPORTED.items():
            if isinstance(data, dict) and data.get(name) is not None:
                raise ValueError(f"{name} is not supported: {advice}")
        if isinstance(data, dict) and data.get("resolve_entities") is False:
            raise ValueError("resolve_entities cannot be false: names always resolve to entities")
        return data

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.occurred_start and self.occurred_end and self.occurred_start > self.occurred_end:
            raise ValueError("occurred_start must not be later than occurred_end")
        return self


class Consolidation(Reply):
    operation_id: str
    deduplicated: bool = False
    """A consolidation was under way already, and this is its id."""
