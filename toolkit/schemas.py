"""A tool's arguments as JSON Schema and as TypeScript, from the fields that check them."""

import json
from typing import Any

from rest_framework import serializers
from rest_framework.fields import Field

Schema = dict[str, Any]


def of(field: Field[Any, Any, Any, Any]) -> Schema:
    """It keeps to the keywords that all common model APIs take. Gemini refuses references, unions,
    defaults, and objects without named properties."""
    schema, notes = _kind(field), [str(field.help_text or "")]
    if type(default := field.default) in (bool, int, str, list) and default:
        notes.append(f"Default: {json.dumps(default)}.")
    if description := " ".join(notes).strip():
        schema["description"] = description
    return schema


def _kind(field: Field[Any, Any, Any, Any]) -> Schema:
    if isinstance(field, serializers.Serializer):
        inner = dict(sorted(field.fields.items(), key=lambda pair: not pair[1].required))
        return {
            "type": "object",
            "properties": {name: of(one) for name, one in inner.items()},
            "required": [name for name, one in inner.items() if one.required],
        }
    if isinstance(field, serializers.ListField | serializers.DictField):
        return {"type": "array", "items": of(field.child)}
    if isinstance(field, serializers.ChoiceField):
        return {"type": "string", "enum": list(field.choices)}
    if isinstance(field, serializers.IntegerField):
        bounds = {"minimum": field.min_value, "maximum": field.max_value}
        return {"type": "integer", **{name: n for name, n in bounds.items() if n is not None}}
    return {"type": "boolean" if isinstance(field, serializers.BooleanField) else "string"}


def comment(text: str) -> str:
    return "/* {} */".format(text.replace("*/", "*\\/"))


def signature(schema: Schema) -> str:
    """Names the arguments, in as few characters as will do."""
    if "items" in schema and "properties" in schema["items"]:
        return f":[{{{','.join(schema['items']['required'])}}}]"
    names = (
        f"{name}{'?' * (name not in schema['required'])}{signature(one)}"
        for name, one in schema.get("properties", {}).items()
    )
    return f"{{{','.join(names)}}}" if "properties" in schema else ""


def typescript(schema: Schema) -> str:
    if "properties" in schema:
        members = []
        for name, one in schema["properties"].items():
            note = f" {comment(one['description'])}" if "description" in one else ""
            optional = "" if name in schema["required"] else "?"
            members.append(f"{name}{optional}: {typescript(one)}{note}")
        return f"{{ {'; '.join(members)} }}"
    if "enum" in schema:
        return " | ".join(map(json.dumps, schema["enum"]))
    if schema["type"] == "array":
        return f"{typescript(schema['items'])}[]"
    return "number" if schema["type"] == "integer" else str(schema["type"])
