"""A tool's arguments, taken as models really send them.

Models bring the habits of other tools: other names, JSON inside a string, and blanks for what they
mean to leave out. Each is taken where it has one plain meaning. Anything else is refused, with the
name that was probably meant.
"""

import difflib
import json
import re
from contextlib import suppress
from typing import Any, NoReturn
from urllib.parse import unquote

from rest_framework import serializers
from rest_framework.fields import Field

from computerd.inside.home import ROOT_HOME
from primitives import paths
from primitives.errors import DeskhandError
from workspaces.api.parsing import Bytes, StrictFields, Text, WorkspacePath, parse_json_value

AnyField = Field[Any, Any, Any, Any]

# A tool takes these for each argument that it has, unless they are arguments of their own there.
_OTHER_NAMES = {
    "path": "file_path filepath file filename file_name target_file absolute_path notebook_path "
    "dir directory dir_path",
    "paths": "path files file_path",
    "content": "contents text file_text",
    "old_text": "old old_string old_str",
    "new_text": "new new_string new_str",
    "command": "source cmd script",
    "code": "source script",
    "cwd": "workdir working_dir working_directory",
    "background": "run_in_background is_background",
    "execution": "id execution_id",
    "pattern": "glob name",
    "include": "glob include_pattern",
    "ignore_case": "-i case_insensitive",
    "context": "-c context_lines",
    "limit": "max_results head_limit",
    "offset": "start_line",
    "text": "input",
}
_REMARKS = ("description", "explanation", "justification")  # Other tools show these to a person.
_WRAPPERS = ("arguments", "args", "parameters", "input")
_SHORT_CHOICES = {"f": "file", "d": "directory", "dir": "directory", "l": "symlink"}


def refuse(name: str, problem: str) -> NoReturn:
    raise serializers.ValidationError({name: [problem]})


def nearest(typed: str, names: list[str]) -> str:
    """Returns a question that names the closest one, if any is close."""
    close = difflib.get_close_matches(typed[:100].lower(), names, 1)
    return f" Did you mean {close[0]}?" if close else ""


def unquoted(value: Any) -> Any:
    """Returns the array or object that a string holds as JSON, or else the value itself."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        with suppress(DeskhandError):
            return parse_json_value(value.encode(errors="surrogatepass"), "It")
    return value


def _path(typed: str, home: str) -> str:
    """Taken literally, each of these would make a directory named ~ or file:."""
    if typed == "~" or typed.startswith("~/"):
        return home + typed[1:]
    return unquote(typed.removeprefix("file://")) if typed.startswith("file:///") else typed


def _fitted(field: AnyField, value: Any, home: str) -> Any:
    if isinstance(field, serializers.ListField):
        value = unquoted(value)
        items = value if isinstance(value, list) else [value]
        return [_fitted(field.child, item, home) for item in items]
    if isinstance(field, serializers.DictField):
        value = unquoted(value)
        if isinstance(value, list) and all(isinstance(one, str) and "=" in one for one in value):
            value = dict(one.split("=", 1) for one in value)
        if isinstance(value, dict):
            return {name: _fitted(field.child, one, home) for name, one in value.items()}
    elif isinstance(field, serializers.Serializer):
        return unquoted(value)
    elif isinstance(field, serializers.ChoiceField) and isinstance(value, str):
        return _SHORT_CHOICES.get(value.lower(), value.lower().replace("-", "_"))
    elif isinstance(field, WorkspacePath) and isinstance(value, str):
        return _path(value, home)
    elif isinstance(field, serializers.IntegerField) and field.field_name in ("limit", "context"):
        return min(value, field.max_value or value) if type(value) is int else value
    elif isinstance(field, Text | Bytes) and isinstance(value, int):
        return json.dumps(value)  # A fraction is refused, since 3.10 has arrived as 3.1.
    return value


def _is_left_out(field: AnyField, value: Any) -> bool:
    """A model that must fill in every argument sends a blank for those that it does not want."""
    if value is None or field.required:
        return value is None
    if isinstance(field, serializers.IntegerField):
        return value in ("", "null") or (value in (0, "0") and bool(field.min_value))
    return bool(value == "")


class Arguments(StrictFields):
    """A tool's JSON Schema and TypeScript follow from these fields, so they cannot drift."""

    noun = "argument"

    @property
    def home(self) -> str:
        """A workspace that is the home goes by its usual path, which needs no container."""
        return paths.absolute(b"") if self.context["workspace"].is_user_home else ROOT_HOME

    def reshape(self, given: dict[str, Any]) -> None:
        """A tool turns here the forms that only it is sent into its own arguments."""

    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, dict):
            return super().to_internal_value(data)
        if len(data) == 1 and (only := next(iter(data))) in _WRAPPERS:
            data = inner if isinstance(inner := unquoted(data[only]), dict) else data
        given = self._renamed(data)
        self.reshape(given)
        if "timeout_ms" in self.fields:
            _take_timeout(given)
        for name in given.keys() - self.fields.keys():
            known = sorted(self.fields)
            refuse(name, f"Unknown argument.{nearest(name, known)} Known: {', '.join(known)}.")
        return super().to_internal_value(
            {
                name: _fitted(self.fields[name], value, self.home)
                for name, value in given.items()
                if not _is_left_out(self.fields[name], value)
            }
        )

    def _renamed(self, data: dict[str, Any]) -> dict[str, Any]:
        own = self.fields.keys()
        meant = {other: name for name in own for other in _OTHER_NAMES.get(name, "").split()}
        given: dict[str, Any] = {}
        for sent, value in data.items():
            name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", sent).lower()
            name = name if name in self.fields else meant.get(name, name)
            if value is None or name in _REMARKS:
                continue
            if given.setdefault(name, value) != value:
                refuse(sent, f"It means {name}, which is given too. Give only {name}.")
        return given


def _take_timeout(given: dict[str, Any]) -> None:
    """Other tools count `timeout` in seconds or in milliseconds. Nobody wants under a second, and
    few want a thousand seconds."""
    for name in given.keys() & {"timeout", "timeout_seconds", "timeout_s"}:
        number = given.pop(name)
        if "timeout_ms" in given or not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9})?", str(number)):
            refuse(name, "Give only timeout_ms, in milliseconds.")
        if name == "timeout" and 1000 <= float(number) < 5000:
            refuse(name, "That could be seconds or milliseconds. Give timeout_ms.")
        is_ms = name == "timeout" and float(number) >= 5000
        given["timeout_ms"] = round(float(number) * (1 if is_ms else 1000))
