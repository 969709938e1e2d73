"""The shapes of a policy and a secret. The admin checks its forms against them too."""

import re
from collections.abc import Callable
from ipaddress import ip_network
from typing import Any, TypeVar

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from egress import built_in, hosts, paths, sandbox, urls
from egress.decision import ALLOW, DENY, MAX_RULES, MODES, VALUE_FIELD, Request
from workspaces.api.parsing import StrictFields, Text, one_of
from workspaces.models import validate_name

T = TypeVar("T")

_MAX_ITEMS = 100
_METHODS = """
    GET HEAD POST PUT PATCH DELETE OPTIONS TRACE QUERY PURGE PROPFIND PROPPATCH MKCOL COPY MOVE LOCK
    UNLOCK REPORT SEARCH
""".split()
_TOKEN = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_PRINTABLE = re.compile(r"[\x20-\x7e]+")
_NOT_FOR_SECRETS = re.compile(
    r"host|connection|content-length|transfer-encoding|upgrade|te|trailer|keep-alive|expect"
    r"|accept-encoding|proxy-.*"
)
_NOT_FOR_PLACEHOLDERS = re.compile(r"PATH|HOME|LANG|PWD|IFS|BASH_ENV|LD_.*")


def _checked(convert: Callable[[str], T], text: str) -> T:
    try:
        return convert(text.strip())
    except ValueError as error:
        raise serializers.ValidationError(str(error)) from None


def _unique(items: list[T]) -> list[T]:
    return list(dict.fromkeys(items))


def _texts(**options: Any) -> serializers.ListField:
    return serializers.ListField(
        child=Text(), **{"required": False, "max_length": _MAX_ITEMS} | options
    )


@extend_schema_field({"oneOf": [{"type": "integer"}, {"type": "string", "example": "8000-8999"}]})
class Port(serializers.Field[int | str, Any, Any, Any]):
    def to_internal_value(self, data: Any) -> int | str:
        found = re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", str(data))
        first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
        if not 0 < first <= last < 65536:
            raise serializers.ValidationError('Give 1 to 65535, or a range such as "8000-8999".')
        return first if first == last else f"{first}-{last}"


class RuleFields(StrictFields):
    action = one_of(ALLOW, DENY)
    host = Text(help_text="A name or an address, `*.example.com`, or `*`.")
    ports = serializers.ListField(
        child=Port(),
        required=False,
        max_length=_MAX_ITEMS,
        help_text="Default: 80 and 443 for an allow, and every port for a deny.",
    )
    methods = _texts(help_text="Default: all.")
    path_prefix = Text(required=False, allow_blank=True, max_length=600)

    def validate_host(self, text: str) -> str:
        return _checked(hosts.pattern, text)

    def validate_methods(self, methods: list[str]) -> list[str]:
        # A deny rule with a misspelt method would match nothing.
        if unknown := [one for one in methods if one.upper() not in _METHODS]:
            raise serializers.ValidationError(
                f"{unknown[0][:30]!r} is none of {', '.join(_METHODS)}."
            )
        return _unique([method.upper() for method in methods])

    def validate_path_prefix(self, text: str) -> str:
        if text and (not text.startswith("/") or {*text} & {*"?#*"}):
            raise serializers.ValidationError("Give a path that starts with /, with no ?, # or *.")
        try:
            return text and paths.normalise(text)
        except ValueError as error:
            raise serializers.ValidationError(f"It has {error}.") from None

    def validate(self, fields: dict[str, Any]) -> dict[str, Any]:
        # A PATCH makes every field optional, those of a rule too.
        for name in {"action", "host"} - fields.keys():
            raise serializers.ValidationError({name: "This field is required."})
        if fields.get("path_prefix") == "/":  # It matches every path, so TLS need not be opened.
            del fields["path_prefix"]
        return fields


class PolicyFields(StrictFields):
    name = Text(validators=[validate_name])
    mode = one_of(*MODES, required=False, help_text="Default: custom.")
    rules = serializers.ListField(child=RuleFields(), required=False, max_length=MAX_RULES)
    include = serializers.ListField(
        child=one_of(*built_in.HOSTS),
        required=False,
        help_text="Ready-made policies, whose rules count as its own.",
    )
    allow_networks = _texts(help_text="Private networks that allowed hosts may resolve to.")
    secrets = serializers.ListField(child=Text(validators=[validate_name]), required=False)
    report_only = serializers.BooleanField(required=False)

    def to_internal_value(self, data: Any) -> Any:
        """Ignores the fields that only replies have, so that one can be edited and sent back."""
        return super().to_internal_value(
            {k: data[k] for k in data.keys() - {"built_in", "audited"}}
        )

    def validate_include(self, names: list[str]) -> list[str]:
        return _unique(names)

    def validate_allow_networks(self, texts: list[str]) -> list[str]:
        return _unique([str(_checked(ip_network, text[:60])) for text in texts])


class SecretFields(StrictFields):
    name = Text(validators=[validate_name])
    value = Text(max_length=8192, write_only=True)
    hosts = _texts(required=True, min_length=1, help_text="Names, or `*.example.com`.")
    header = Text(required=False, max_length=100, help_text="Default: Authorization.")
    format = Text(
        required=False, max_length=200, help_text="Such as `Bearer {value}` or `Basic {base64}`."
    )
    env = Text(required=False, allow_blank=True, allow_null=True, max_length=100)

    def validate_value(self, text: str) -> str:
        # A value from a file comes with a line end, and perhaps a byte order mark.
        if not _PRINTABLE.fullmatch(text := text.lstrip("\ufeff").strip()):
            raise serializers.ValidationError("A header takes one line of printable ASCII.")
        return text

    def validate_hosts(self, texts: list[str]) -> list[str]:
        patterns = _unique([_checked(hosts.pattern, text) for text in texts])
        if hosts.ANY in patterns:
            raise serializers.ValidationError("With * an agent could send it to its own server.")
        return patterns

    def validate_header(self, name: str) -> str:
        if not _TOKEN.fullmatch(name) or _NOT_FOR_SECRETS.fullmatch(name.lower().replace("_", "-")):
            raise serializers.ValidationError("That is not a header which can carry a secret.")
        return name

    def validate_format(self, text: str) -> str:
        if not _PRINTABLE.fullmatch(text) or not VALUE_FIELD.search(text):
            raise serializers.ValidationError("Give one line with {value} or {base64} in it.")
        return text.strip()

    def validate_env(self, name: str | None) -> str:
        if name and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise serializers.ValidationError("That is not a variable name.")
        if name and (name in sandbox.VARIABLES or _NOT_FOR_PLACEHOLDERS.fullmatch(name)):
            raise serializers.ValidationError("Commands need that variable as it is.")
        return name or ""


class Trial(StrictFields):
    url = Text(max_length=8192, help_text="Without a scheme, it is taken as https.")
    method = serializers.RegexField(
        r"\A[A-Za-z-]{1,20}\Z", default="GET", error_messages={"invalid": "Give one such as GET."}
    )

    def validate(self, fields: dict[str, Any]) -> dict[str, Any]:
        text = fields["url"].strip()
        origin, path, _ = _checked(urls.parse, text if "://" in text else f"https://{text}")
        is_https = origin.scheme == "https"
        return {"request": Request(*origin[1:], fields["method"].upper(), path, is_https)}
