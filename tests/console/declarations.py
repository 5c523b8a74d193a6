"""Write the API's types for `tsc`, so that the console is checked against the real routes."""

import json
import re
import sys
from pathlib import Path

from lorebank_api.app import create_app
from lorebank_api.urls import BANK

PLAIN = {"integer": "number", "number": "number", "string": "string", "boolean": "boolean"}


def name_of(reference):
    return re.sub(r"\W", "", reference.rpartition("/")[2])


def type_of(schema):
    """A reply has all its fields, whether or not they have defaults."""
    if "$ref" in schema:
        return name_of(schema["$ref"])
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return f"({' | '.join(map(type_of, choices))})"
    if values := schema.get("enum"):
        return f"({' | '.join(map(json.dumps, values))})"
    if fields := schema.get("properties"):
        return "{ " + "; ".join(f'"{name}": {type_of(s)}' for name, s in fields.items()) + " }"
    match schema.get("type"):
        case "array":
            return f"Array<{type_of(schema.get('items', {}))}>"
        case "object":
            values = schema.get("additionalProperties")
            return f"Record<string, {type_of(values) if isinstance(values, dict) else 'unknown'}>"
        case "null":
            return "null"
    return PLAIN.get(schema.get("type"), "unknown")


def reply_of(operation):
    success = next(r for status, r in operation["responses"].items() if status.startswith("2"))
    content = success.get("content", {})
    if "application/json" in content:
        return type_of(content["application/json"]["schema"])
    return "Blob"


def declarations(spec):
    yield "declare namespace Api {"
    for name, schema in spec["components"]["schemas"].items():
        yield f"  type {name_of(name)} = {type_of(schema)};"
    yield "  interface Routes {"
    for path, operations in spec["paths"].items():
        for method, operation in operations.items():
            yield f'    "{method.upper()} {path.replace(BANK, "B")}": {reply_of(operation)};'
    yield "  }\n}\n"


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text("\n".join(declarations(create_app(None).openapi())))
