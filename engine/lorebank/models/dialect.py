"""How a prompt is put to one server. Each refusal that can be met moves the dialect one step."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

from lorebank.models.endpoint import Refusal
from lorebank.models.replies import allows_strict
from lorebank.text.clean import clean

_ABOUT_FORMAT = re.compile(r"response.?format|json.?schema|json.?object|structured.output|grammar")
_ABOUT_SCHEMA = re.compile(r"invalid.schema|schema.conversion|grammar")


@dataclass(frozen=True)
class Prompt:
    system: str
    user: str
    name: str
    schema: dict[str, Any]
    max_tokens: int | None


@dataclass(frozen=True)
class Dialect:
    """What a model's server takes. It starts with what local servers understand."""

    model: str
    takes_schemas: bool = True
    refused_schemas: frozenset[str] = frozenset()
    takes_temperature: bool = True
    limit_field: str = "max_tokens"

    def request(self, prompt: Prompt) -> dict[str, Any]:
        """The body of a chat completion request."""
        system, form = self._format(prompt)
        said = {"system": system, "user": prompt.user}
        messages = [{"role": role, "content": clean(text)} for role, text in said.items()]
        body: dict[str, Any] = {"model": self.model, "messages": messages, "response_format": form}
        if self.takes_temperature:
            body["temperature"] = 0
        if prompt.max_tokens is not None:
            body[self.limit_field] = prompt.max_tokens
        return body

    def after(self, refusal: Refusal, prompt: Prompt) -> "Dialect":
        """The dialect to try next, or this one when the refusal is about something else."""
        if refusal.status not in (400, 422) or refusal.too_long:
            return self
        if "max_completion_tokens" in refusal.words and self.limit_field == "max_tokens":
            return replace(self, limit_field="max_completion_tokens")
        if "temperature" in refusal.words and self.takes_temperature:
            return replace(self, takes_temperature=False)
        if _ABOUT_SCHEMA.search(refusal.words):  # one odd schema says nothing of the others
            return replace(self, refused_schemas=self.refused_schemas | {prompt.name})
        if _ABOUT_FORMAT.search(refusal.words):
            return replace(self, takes_schemas=False)
        return self

    def _format(self, prompt: Prompt) -> tuple[str, dict[str, Any]]:
        if self.takes_schemas and prompt.name not in self.refused_schemas:
            strict = allows_strict(prompt.schema)
            schema = {"name": prompt.name, "schema": prompt.schema, "strict": strict}
            return prompt.system, {"type": "json_schema", "json_schema": schema}
        spelled = json.dumps(prompt.schema, ensure_ascii=False, separators=(",", ":"))
        system = f"{prompt.system}\n\nReply with JSON alone, in this JSON Schema:\n{spelled}"
        return system, {"type": "json_object"}
