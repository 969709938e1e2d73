"""Builds a request from curl's options, and the next one from a redirect."""

import base64
import re
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote_to_bytes, urljoin

from isolates.shell import codec
from isolates.shell.curl import bodies
from isolates.shell.curl.bodies import Body
from isolates.shell.errors import Failure
from isolates.shell.process import STDIN, Process
from isolates.shell.usage import Args

USER_AGENT = "curl/7.88.1"  # The image has this version. Many servers answer curl in plain text.
_URL = re.compile(r"(?:([A-Za-z][\w+.-]*)://)?(?:([^/?#]*)@)?([^/?#]*)([^?#]*)([^#]*).*", re.S)
_ORIGIN_HEADERS = ("authorization", "cookie", "host")

Headers = list[tuple[str, str]]


@dataclass(frozen=True)
class Url:
    scheme: str
    login: str | None
    authority: str
    path: str
    query: str  # It includes the question mark.

    @classmethod
    def parse(cls, text: str) -> "Url":
        found = _URL.fullmatch(text)
        assert found
        scheme, login, authority, path, query = found.groups()
        return cls((scheme or "http").lower(), login, authority, path or "/", query)

    @property
    def origin(self) -> str:
        usual = ":443" if self.scheme == "https" else ":80"
        return f"{self.scheme}://{self.authority.lower().removesuffix(usual)}"

    def normalized(self) -> "Url":
        """Returns the URL without dot segments."""
        kept: list[str] = []
        *segments, last = self.path.split("/")[1:]
        for segment in (*segments, last):
            if segment == "..":
                del kept[-1:]
            elif segment != ".":
                kept.append(segment)
        return replace(self, path="/" + "/".join(kept + [""] * (last in (".", ".."))))

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}{self.path}{self.query}"


@dataclass(frozen=True)
class Request:
    url: Url
    natural_method: str
    custom_method: str
    given_headers: Headers
    body: Body | None

    @property
    def method(self) -> str:
        return self.custom_method or self.natural_method

    def headers(self) -> Headers:
        """An empty value among those given removes a header. A NUL stands for an empty one."""
        given = self.given_headers
        has_type = any(name.lower() == "content-type" for name, _ in given)
        if self.body and self.body.content_type and not has_type:
            given = [*given, ("Content-Type", self.body.content_type)]
        return [(name, value.strip("\0")) for name, value in given if value]

    def redirected(self, status: int, location: str) -> "Request":
        try:
            url = Url.parse(urljoin(str(self.url), location.replace(" ", "%20"))).normalized()
        except ValueError:
            raise malformed() from None
        headers, method, body = self.given_headers, self.natural_method, self.body
        if url.origin != self.url.origin:
            headers = [pair for pair in headers if pair[0].lower() not in _ORIGIN_HEADERS]
        if (status == 303 and method != "HEAD") or (status in (301, 302) and method == "POST"):
            method, body = "GET", None
        return Request(url, method, self.custom_method, headers, body)


def malformed() -> Failure:
    return Failure("(3) URL using bad/illegal format or missing URL", 3)


def urls(args: Args) -> list[str]:
    return args.operands + args.all("url")


def _basic(login: bytes) -> str:
    return "Basic " + base64.b64encode(login).decode()


async def given_headers(p: Process) -> Headers:
    lines = []
    for value in p.args.all("H"):
        is_file = value.startswith("@")
        text = codec.text(await bodies.content(p, value[1:])) if is_file else value
        lines += re.split(r"[\r\n]+", text) if is_file else [text]
    found = []
    for name, colon, value in (line.partition(":") for line in lines):
        if colon or name.endswith(";"):
            found.append((name.rstrip(";"), value.strip() if colon else "\0"))
    return found


def _own_headers(args: Args, url: Url) -> Headers:
    login = ""
    if "u" in args:
        login = _basic(codec.raw(args.get("u")))
    elif url.login is not None:
        login = _basic(unquote_to_bytes(codec.raw(url.login + ":" * (":" not in url.login))))
    token, span = args.get("oauth2-bearer"), args.get("r")
    return [
        ("Authorization", f"Bearer {token}" if token else login),
        ("Range", span and f"bytes={span}{'-' * ('-' not in span)}"),
        ("User-Agent", args.get("A", USER_AGENT)),
        ("Accept", "application/json" if "json" in args else "*/*"),
        ("Accept-Encoding", "deflate, gzip" if "compressed" in args else ""),
        ("Referer", args.get("e")),
        ("Cookie", ";".join(args.all("b"))),
        ("Content-Type", "application/json" if "json" in args else ""),
    ]


async def build(p: Process, text: str, given: Headers, body: Body | None, upload: str) -> Request:
    args, url = p.args, Url.parse(text)
    port = re.fullmatch(r"(?:\[[^\]]*\]|[^:]+)(?::([0-9]{0,5}))?", url.authority)
    if re.search(r"[\x00-\x20\x7f]", text) or not port or int(port[1] or 0) > 65535:
        raise malformed()
    url = url if "path-as-is" in args else url.normalized()
    method = "HEAD" if "I" in args else "POST" if body and "G" not in args else "GET"
    if body and "G" in args:
        added = codec.text(b"".join(body.pieces(p.files, 1 << 20)))
        joint = "&" if url.query[1:] else "?" * (not url.query)
        url, body = replace(url, query=url.query + joint * bool(added) + added), None
    if upload:
        method, body = "PUT", Body([await bodies.source(p, upload)])
        if url.path.endswith("/") and upload not in STDIN:
            url = replace(url, path=url.path + quote(codec.raw(upload.rpartition("/")[2]), ""))
    if body and args.has(*bodies.FORM):  # Without its boundary, nobody could read the form.
        boundary = body.content_type.partition(";")[2]
        given = [(n, f"{v};{boundary}" if n.lower() == "content-type" else v) for n, v in given]
    taken = {name.lower() for name, _ in given}
    own = [pair for pair in _own_headers(args, url) if pair[1] and pair[0].lower() not in taken]
    return Request(url, method, args.get("X"), own + given, body)
