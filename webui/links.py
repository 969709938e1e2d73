"""Builds the URLs of pages. `reverse` cannot carry the bytes of a name that is not UTF-8."""

from urllib.parse import quote, urlencode

from django.http import HttpRequest


def of_team(name: str) -> str:
    return f"/teams/{name}"


def of_workspace(team: str, name: str) -> str:
    return f"{of_team(team)}/workspaces/{name}"


def tail(path: bytes) -> str:
    return "/" + quote(path) if path else ""


def query(**values: object) -> str:
    given = {name: value for name, value in values.items() if value not in (None, "", b"")}
    return "?" + urlencode(given, errors="surrogateescape") if given else ""


def here(request: HttpRequest, **changes: object) -> str:
    """Returns this page's URL with some of its query changed. None drops a parameter."""
    return quote(request.path, errors="surrogateescape") + query(**request.GET.dict() | changes)
