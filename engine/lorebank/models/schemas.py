"""A caller's own JSON Schema: checked before any call is paid for, and never fetched."""

from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from lorebank.errors import InvalidInputError

_NOWHERE = "A $ref in the JSON Schema leads nowhere."


class Schema:
    def __init__(self, source: dict[str, Any]) -> None:
        self.source = source
        draft: Any = Draft202012Validator
        if isinstance(source.get("$schema"), str):
            draft = validator_for(source, default=draft)
        try:
            draft.check_schema(source)
        except SchemaError as error:
            raise InvalidInputError(f"The JSON Schema is not valid: {error.message}") from None
        if not all(target.startswith("#") for target in _references(source)):
            raise InvalidInputError("A $ref must point inside its own schema, starting with '#'.")
        _follow_references(source)
        self._validator = draft(source, registry=Registry())

    def broken_rules(self, value: Any) -> list[str]:
        """The keywords that a value breaks, without a word of the value."""
        try:
            return sorted({str(error.validator) for error in self._validator.iter_errors(value)})
        except (Unresolvable, RecursionError):
            raise InvalidInputError(_NOWHERE) from None


def _follow_references(source: dict[str, Any]) -> None:
    resolver = Registry[Any]().resolver_with_root(DRAFT202012.create_resource(source))
    try:
        for target in _references(source):
            resolver.lookup(target)
    except (Unresolvable, LookupError, TypeError, ValueError):  # as a pointer meets a non-object
        raise InvalidInputError(_NOWHERE) from None


def _references(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        targets = (node.get("$ref"), node.get("$dynamicRef"))
        yield from (target for target in targets if isinstance(target, str))
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _references(child)
