"""The requests that repair entities."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from lorebank.text.names import display_name, name_key
from lorebank.types.fields import Label, Request, Text


def _name(value: str) -> str:
    if not name_key(display_name(value)):
        raise ValueError("must hold a letter or a digit")
    return display_name(value)


EntityName = Annotated[Text, Field(max_length=200), AfterValidator(_name)]


class AliasRequest(Request):
    alias: EntityName


class MergeRequest(Request):
    entity_ids: tuple[Label, ...] = Field(min_length=1, max_length=100)
    """The entities that become part of this one."""


class SplitRequest(Request):
    """What to move to a new entity: some aliases, or some memories."""

    aliases: tuple[EntityName, ...] = Field((), max_length=100)
    memory_ids: tuple[Label, ...] = Field((), max_length=10_000)
    """A passage takes its facts along."""
    name: EntityName | None = None
    """The new entity's name. By default, the first of `aliases`."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.aliases) == bool(self.memory_ids):
            raise ValueError("give either aliases or memory_ids")
        if self.memory_ids and not self.name:
            raise ValueError("a split by memory_ids needs a name for the new entity")
        return self
