"""Write the client's options.py and replies.py from the API's OpenAPI. With --check, compare."""

import json
import keyword
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Schema = dict[str, Any]

PACKAGE = Path(__file__).with_name("lorebank_client")
SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
RENAMED = {"async": "run_async"}

OPTIONS = '''"""Each call's keyword arguments. Written by integrations/generate.py."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal

from typing_extensions import Required, TypedDict
'''

REPLIES = '''"""What the calls give back. Written by integrations/generate.py."""

from __future__ import annotations

from datetime import date, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class Reply(BaseModel):
    """A newer server's fields are kept, and its new values of a status or a type accepted."""

    model_config = ConfigDict(
        extra="allow", populate_by_name=True, protected_namespaces=(), defer_build=True
    )
'''


class Module:
    """Defines each schema when a type first names it, so that only what is used is written."""

    def __init__(self, spec: Schema) -> None:
        self.schemas: dict[str, Schema] = spec["components"]["schemas"]
        self.classes: dict[str, str] = {}

    def resolve(self, schema: Schema) -> Schema:
        """The object that a reference, or an optional reference, stands for."""
        schema = schema.get("anyOf", [schema])[0]
        return self.schemas[schema["$ref"].split("/")[-1]] if "$ref" in schema else schema

    def type_of(self, schema: Schema) -> str:
        if "$ref" in schema:
            return self.named(self.resolve(schema))
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            return " | ".join(dict.fromkeys(map(self.type_of, choices)))
        if schema.get("type") == "array":
            return self.collection("list", self.type_of(schema.get("items", {})))
        if schema.get("type") == "object":
            values = schema.get("additionalProperties")
            inner = self.type_of(values) if isinstance(values, dict) else "Any"
            return self.collection("dict", f"str, {inner}")
        return self.scalar(schema)

    def named(self, schema: Schema) -> str:
        name = re.sub(r"Page\[(\w+)\]", r"\1Page", schema["title"])
        if name not in self.classes:
            self.classes[name] = ""
            self.classes[name] = self.define(name, schema)
        return name

    def source(self) -> str:
        return "\n\n".join(self.classes[name] for name in sorted(self.classes))

    def collection(self, kind: str, inner: str) -> str:
        return f"{kind}[{inner}]"

    def scalar(self, schema: Schema) -> str:
        moments = {"date-time": "datetime", "date": "date"}
        return moments.get(schema.get("format", "")) or SCALARS.get(schema.get("type", ""), "Any")

    def define(self, name: str, schema: Schema) -> str:
        lines = [f"class {name}(Reply):"]
        for field, about in schema["properties"].items():
            kind = self.type_of(about)
            if keyword.iskeyword(field):
                spelling = RENAMED.get(field, f"{field}_")
                lines.append(f"    {spelling}: {kind} = Field(alias={field!r})")
            elif field in schema.get("required", ()) or "$ref" in about:
                lines.append(f"    {field}: {kind}")
            else:
                lines.append(f"    {field}: {_with_default(kind, about)}")
        return "\n".join(lines)


class Options(Module):
    """Requests are plain dictionaries, so that the server alone decides what is valid."""

    def collection(self, kind: str, inner: str) -> str:
        return f"Sequence[{inner}]" if kind == "list" else "Mapping[str, Any]"

    def scalar(self, schema: Schema) -> str:
        if values := schema.get("enum") or ("const" in schema and [schema["const"]]):
            return f"Literal{values!r}"
        return "datetime | str" if schema.get("format") == "date-time" else super().scalar(schema)

    def define(self, name: str, schema: Schema) -> str:
        kinds = {}
        for field, about in schema["properties"].items():
            kind = self.type_of(about).removesuffix(" | None")
            later = any(word in self.classes for word in re.findall(r"\w+", kind))
            needed = field in schema.get("required", ())
            kind = kind if needed else f"{kind} | None"
            kind = json.dumps(kind) if later else kind
            kinds[RENAMED.get(field, field)] = f"Required[{kind}]" if needed else kind
        if any(map(keyword.iskeyword, kinds)):
            fields = ", ".join(f"{field!r}: {kind}" for field, kind in kinds.items())
            return f"{name} = TypedDict({name!r}, {{{fields}}}, total=False)"
        lines = [f"    {field}: {kind}" for field, kind in kinds.items()]
        return "\n".join([f"class {name}(TypedDict, total=False):", *lines])

    def add(self, name: str, schema: Schema) -> None:
        """The optional fields. A method takes the required ones as arguments of its own."""
        fields = schema.get("properties", {}).items()
        optional = {key: about for key, about in fields if key not in schema.get("required", ())}
        if optional:
            self.named({"title": f"{name}Options", "properties": optional})


def _with_default(kind: str, schema: Schema) -> str:
    default = schema.get("default")
    if default is None:
        return f"{kind.removesuffix(' | None')} | None = None"
    return f"{kind} = {default!r}"


def _json_of(body: Schema) -> Schema:
    schema: Schema = body.get("content", {}).get("application/json", {}).get("schema", {})
    return schema


def _form_of(body: Schema) -> Schema:
    schema: Schema = body.get("content", {}).get("multipart/form-data", {}).get("schema", {})
    return schema


def _routes(spec: Schema) -> Iterator[Schema]:
    return (route for methods in spec["paths"].values() for route in methods.values())


def _options(spec: Schema) -> str:
    module = Options(spec)
    module.add("Item", module.schemas["Item"])
    for route in _routes(spec):
        query = {p["name"]: p["schema"] for p in route.get("parameters", ()) if p["in"] == "query"}
        sent = route.get("requestBody", {})
        body = module.resolve(_json_of(sent) or _form_of(sent))
        module.add(route["operationId"].title().replace("_", ""), body or {"properties": query})
    module.named(module.schemas["Item"])
    return f"{OPTIONS}\n\n{module.source()}\n"


def _replies(spec: Schema) -> str:
    module = Module(spec)
    for route in _routes(spec):
        for status, reply in route["responses"].items():
            if status.startswith("2"):
                module.type_of(_json_of(reply))
    return f"{REPLIES}\n\n{module.source()}\n"


def _formatted(source: str, path: Path) -> str:
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", str(path)]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout


def stale(spec: Schema) -> dict[Path, str]:
    """The files that differ from what the spec gives, each with its right text."""
    sources = {PACKAGE / "options.py": _options(spec), PACKAGE / "replies.py": _replies(spec)}
    wanted = {path: _formatted(source, path) for path, source in sources.items()}
    return {p: text for p, text in wanted.items() if not p.exists() or p.read_text() != text}


if __name__ == "__main__":
    from lorebank_api.app import create_app

    for file, text in stale(create_app(None).openapi()).items():  # type: ignore[arg-type]
        if "--check" in sys.argv:
            sys.exit(f"{file.name} is out of date: run python integrations/generate.py")
        file.write_text(text)
