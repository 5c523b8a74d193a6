"""The schemas that are sent to an LLM, and the reading of what comes back."""

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn

from lorebank.errors import ModelError
from lorebank.models.endpoint import TooLongError
from lorebank.text.clean import clean_json

_STRICT_KEYWORDS = frozenset(
    {"type", "title", "description", "enum", "const", "anyOf", "$ref", "$defs"}
    | {"properties", "required", "additionalProperties", "items", "minItems", "maxItems"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "pattern", "format"}
)
# Some chat templates put the opening tag into the prompt, so the reply has only the closing one.
_THINKING = re.compile(r'\A(?:<think>.*?|(?![\[{"])(?:(?!```).)*?)</think>', re.S)
_FENCED = re.compile(r"^```(?:json)?\s*(.*?)\s*(?:```\s*$|\Z)", re.S | re.M | re.I)


def tightened(schema: dict[str, Any]) -> dict[str, Any]:
    """Copy a pydantic model's schema, with every field required and no others allowed."""
    copy: dict[str, Any] = json.loads(json.dumps(schema))
    for node in _nodes(copy):
        node.pop("default", None)
        if "$ref" in node:
            node.pop("description", None)
        if "properties" in node:
            node.update(required=list(node["properties"]), additionalProperties=False)
    return copy


def allows_strict(schema: dict[str, Any]) -> bool:
    """Whether a schema is within the subset that OpenAI's strict mode takes."""
    return schema.get("type") == "object" and all(map(_is_strict, _nodes(schema)))


def parse(content: str) -> Any:
    """Read the JSON of a reply, without its thinking and its code fence. Nothing is repaired."""
    text = _unwrapped(content.strip())
    try:
        return clean_json(json.loads(text, strict=False, parse_constant=_refuse))
    except (ValueError, RecursionError):
        pass  # the decoder's error holds the reply, so it must not become a cause
    if text.startswith("<think>") or _ends_early(text):
        raise TooLongError("The LLM's reply stopped before its end.")
    raise ModelError("The LLM's reply is not JSON. Try a stronger LOREBANK_LLM_MODEL.")


def _nodes(schema: Any) -> Iterator[dict[str, Any]]:
    if not isinstance(schema, dict):
        return
    yield schema
    named = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    for child in [*named, *schema.get("anyOf", []), schema.get("items")]:
        yield from _nodes(child)


def _is_strict(node: dict[str, Any]) -> bool:
    if node.keys() - _STRICT_KEYWORDS or not node.keys() & {"type", "anyOf", "$ref"}:
        return False
    kind = node.get("type", "")
    if "object" not in kind:
        return "array" not in kind or "items" in node
    all_required = set(node.get("required", [])) == set(node.get("properties", {}))
    return all_required and node.get("additionalProperties") is False


def _unwrapped(text: str) -> str:
    text = _THINKING.sub("", text).strip()
    if text.startswith(("{", "[", '"', "<think>")):
        return text
    fenced = _FENCED.search(text)
    return fenced[1] if fenced else text


def _ends_early(text: str) -> bool:
    if not text.startswith(("{", "[")):
        return False
    bare = re.sub(r'"(?:[^"\\]|\\.)*+(?:"|\\?\Z)', "", text, flags=re.S)
    return bare.count("{") + bare.count("[") > bare.count("}") + bare.count("]")


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")
