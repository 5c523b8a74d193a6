"""A labelled corpus: banks of items, and questions whose evidence is known."""

from pathlib import Path

from pydantic import BaseModel, Field, TypeAdapter, ValidationError


class Item(BaseModel):
    id: str
    content: str
    timestamp: str | None = None

    def for_retain(self) -> dict[str, str]:
        """Each item is a document of its own, so that a result names its source."""
        return {"document_id": self.id, **self.model_dump(exclude={"id"}, exclude_none=True)}


class Question(BaseModel):
    query: str
    evidence: set[str]


class ReferenceFact(BaseModel):
    text: str
    sources: list[str] = Field(alias="from")


class Bank(BaseModel):
    name: str
    now: str | None = None
    batches: list[list[Item]]
    questions: list[Question]
    reference_facts: list[ReferenceFact] = []

    @property
    def items(self) -> list[Item]:
        return [item for batch in self.batches for item in batch]


def read_corpus(path: Path) -> list[Bank]:
    try:
        return TypeAdapter(list[Bank]).validate_json(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError, ValidationError) as error:
        raise SystemExit(f"{path} is not a corpus in UTF-8 JSON: {error}") from None
