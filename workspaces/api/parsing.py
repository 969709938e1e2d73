"""Request bodies: JSON within its limits, and fields that take only what they say."""

import copy
import json
import re
from collections.abc import Mapping
from typing import Any, NoReturn

from django.conf import settings
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from primitives import paths
from primitives.errors import DeskhandError
from workspaces.errors import error_messages

LONGEST_SECONDS = 100 * 365 * 86400  # Nothing may be set to expire later than this.
_BEFORE_VALUES = (b",", b"[", b"{")
_ENV_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_ENV_BYTES = 128 * 1024 - 1  # Linux takes no more than this for one variable.


def parse_json(body: bytes) -> Any:
    """Ignores the Content-Type, so that `curl -d` works. A BOM and UTF-16 are understood."""
    value = parse_json_value(body, "The body") if body.strip() else {}
    if not isinstance(value, dict):
        raise DeskhandError("EINVAL", "The body must be a JSON object.")
    return value


def parse_json_value(text: bytes, subject: str) -> Any:
    too_deep = DeskhandError(
        "EINVAL", f"JSON may nest {settings.MAX_JSON_DEPTH} deep (DESKHAND_MAX_JSON_DEPTH)."
    )
    check_json_values(text)
    try:
        value = json.loads(text, parse_constant=_no_constant)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise DeskhandError("EINVAL", f"{subject} is not JSON: {error}.") from None
    level: list[Any] = [value]
    for _ in range(settings.MAX_JSON_DEPTH):
        level = [
            inner
            for outer in level
            if isinstance(outer, dict | list)
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(inner, dict | list)
        ]
        if not level:
            break
    if level:
        raise too_deep
    return value


def check_json_values(text: bytes) -> None:
    """Refuses too many values before they are parsed. The parser holds the interpreter's lock
    throughout, and each value costs it up to 40 times its size in memory."""
    most = settings.MAX_JSON_VALUES
    if len(text) > most and _has_more_values(text, most):
        message = f"JSON may hold at most {most} values (DESKHAND_MAX_JSON_VALUES)."
        raise DeskhandError("E2BIG", message)


def _has_more_values(text: bytes, most: int) -> bool:
    """Each value but the first follows a comma or an opening bracket that is in no string."""
    if (encoding := json.detect_encoding(text)).startswith(("utf-16", "utf-32")):
        text = text.decode(encoding, "replace").encode()
    if sum(map(text.count, _BEFORE_VALUES)) <= most:
        return False
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    if unescaped.count(b'"') > 4 * most:  # A value and its name have four.
        return True
    outside = b"".join(unescaped.split(b'"')[::2])
    return sum(map(outside.count, _BEFORE_VALUES)) > most


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _has_children(field: Any) -> bool:
    return hasattr(field, "child") or isinstance(field, serializers.BaseSerializer)


def _shallow_copy(field: Any) -> Any:
    clone = object.__new__(type(field))
    vars(clone).update(vars(field))
    return clone


class StrictFields(serializers.Serializer[Any]):
    """These fields describe a request. A misspelt field is refused, not ignored."""

    noun = "field"

    def get_fields(self) -> dict[str, Any]:
        """Copies fields shallowly, unless they hold other fields. DRF builds each one anew, which
        is half of the time that a body takes to validate."""
        return {
            name: (copy.deepcopy if _has_children(field) else _shallow_copy)(field)
            for name, field in self._declared_fields.items()
        }

    def to_internal_value(self, data: Any) -> Any:
        known = {name for name, field in self.fields.items() if not field.read_only}
        given = data if isinstance(data, Mapping) else ()  # Anything else is refused below.
        if unknown := [name for name in given if name not in known]:
            reason = f"Unknown {self.noun}. Known: {', '.join(sorted(known)) or 'none'}."
            raise serializers.ValidationError({unknown[0]: [reason]})
        return super().to_internal_value(data)

    def valid_data(self) -> dict[str, Any]:
        self.is_valid(raise_exception=True)
        return dict(self.validated_data)


def checked(shape: type[StrictFields], options: Any, **given: Any) -> dict[str, Any]:
    """Validates options as the API would a body. Their names may be in camelCase."""
    if not isinstance(options, dict | None):
        raise DeskhandError("EINVAL", "Its options must be an object.")
    named = {
        "".join(f"_{c.lower()}" if c.isupper() else c for c in name): value
        for name, value in (options or {}).items()
    }
    if not (found := shape(data=named | given)).is_valid():
        raise DeskhandError("EINVAL", " ".join(error_messages(found.errors))[:1000])
    return dict(found.validated_data)


class Query(StrictFields):
    noun = "query parameter"


class Text(serializers.CharField):
    """The text stays exactly as sent: it is not trimmed, and never made from a number."""

    def __init__(self, **options: Any) -> None:
        super().__init__(trim_whitespace=False, **options)

    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            self.fail("invalid")
        return data


@extend_schema_field(str)
class Bytes(serializers.Field[bytes, str, str, Any]):
    """Bytes travel as text, in which those that are not UTF-8 are surrogate-escaped."""

    def to_internal_value(self, data: Any) -> bytes:
        if not isinstance(data, str):
            raise serializers.ValidationError("Not a valid string.")
        try:
            return paths.raw(data)
        except UnicodeEncodeError:
            raise serializers.ValidationError("Holds half of a surrogate pair.") from None


class WorkspacePath(Bytes):
    def to_internal_value(self, data: Any) -> bytes:
        raw = super().to_internal_value(data)
        path = paths.below_mount(raw) if raw.startswith(b"/") else raw
        if path is None:
            raise DeskhandError(
                "EACCES",
                f"{self.field_name or self.parent.field_name}: {data[:200]} is outside /workspace. "
                "Give a relative path, or one that starts with /workspace.",
            )
        return path

    def to_representation(self, value: bytes) -> str:
        """The schema shows a default in this form."""
        return paths.absolute(value)


class ContainerPath(WorkspacePath):
    """A path outside /workspace keeps its leading slash."""

    def to_internal_value(self, data: Any) -> bytes:
        raw = Bytes.to_internal_value(self, data)
        inside = paths.below_mount(raw) if raw.startswith(b"/") else raw
        most = settings.LIMITS.path_bytes
        if inside is None and (b"\0" in raw or len(raw) > most):
            limit = f"{most} bytes (DESKHAND_MAX_PATH_BYTES)"
            raise serializers.ValidationError(f"A path has no NUL, and at most {limit}.")
        return raw if inside is None else inside


def one_of(*choices: str, **options: Any) -> serializers.ChoiceField:
    """Unlike DRF's own refusal, this one lists the choices."""
    errors: dict[str, Any] = {"invalid_choice": f"Give one of {', '.join(choices)}."}
    return serializers.ChoiceField(choices, error_messages=errors, **options)


class RevisionNumber(serializers.IntegerField):
    def __init__(self, **options: Any) -> None:
        super().__init__(**{"min_value": 0, "default": None, "allow_null": True} | options)


@extend_schema_field({"type": "string", "pattern": "^0?[0-7]{3,4}$", "example": "0644"})
class Mode(serializers.Field[int, str, str, Any]):
    def to_internal_value(self, data: Any) -> int:
        if not isinstance(data, str) or not re.fullmatch(r"0?[0-7]{3,4}", data):
            raise serializers.ValidationError('Give an octal string, such as "0644".')
        return int(data, 8)


class Environment(serializers.DictField):
    child = Text(allow_blank=True)

    def to_internal_value(self, data: Any) -> dict[str, str]:
        env = super().to_internal_value(data)
        for name in env:
            if not _ENV_NAME.fullmatch(name):
                raise serializers.ValidationError(f"{name[:100]!r} is not a variable name.")
        if sum(len(f"{name}={value}".encode()) for name, value in env.items()) > _ENV_BYTES:
            raise serializers.ValidationError(
                "Must be under 128 KiB in all, a limit that Linux sets."
            )
        return env
