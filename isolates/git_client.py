"""The client for git's smart HTTP protocol, which the shell's git and imports of artifacts share.

It speaks version 0, as every server does. Its caller carries each request to the gateway.
"""

import base64
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any
from urllib.parse import unquote_to_bytes, urljoin, urlsplit

from dulwich.client import AbstractHttpGitClient
from dulwich.errors import GitProtocolError, SendPackError
from dulwich.object_store import ObjectStoreGraphWalker
from dulwich.objects import ObjectID
from dulwich.pack import UnpackedObject
from dulwich.protocol import pkt_line

UPLOAD, RECEIVE = b"git-upload-pack", b"git-receive-pack"
VERSION = "2.39.5"  # It is the image's. Some hosts speak the protocol only to git itself.
_MOST_REDIRECTS = 20
_LOGIN = re.compile(r"\A(https?://)([^/]*)@", re.I)

Refs = dict[bytes, ObjectID]
Headers = list[tuple[str, str]]


@dataclass
class Reply:
    """dulwich reads `content_type` and `redirect_location`, and calls `close`."""

    status: int
    header: Callable[[str], str]  # It takes a name in lower case, and gives "" for none.
    body: IO[bytes]
    redirect_location: str = ""

    @property
    def content_type(self) -> str:
        return self.header("content-type")

    def read(self, size: int) -> bytes:
        if (data := self.body.read(size)).startswith(b"ERR "):  # dulwich would lose the reason.
            raise GitProtocolError(data[4:2000].decode(errors="replace").strip())
        return data

    def close(self) -> None:
        self.body.close()


Send = Callable[[str, Headers, bytes | None], Reply]  # A request with a body is a POST.


class Refused(Exception):
    """The reply is an HTTP error, or does not come from a smart git server."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


class _Haves(ObjectStoreGraphWalker):
    """All are sent in one request, so their order is the caller's and no answer changes it."""

    def __init__(self, ids: Iterable[ObjectID], shallow: set[ObjectID]) -> None:
        super().__init__([], lambda _: [], shallow)
        self._ids = iter(ids)

    def __next__(self) -> ObjectID | None:
        return next(self._ids, None)


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


class Client(AbstractHttpGitClient):
    """`list_refs` comes first. The `private` headers and the URL's login go only to its origin."""

    def __init__(self, url: str, send: Send, private: Headers, include_tags: bool = False) -> None:
        super().__init__(_LOGIN.sub(r"\1", url).partition("?")[0], include_tags=include_tags)
        self._fetch_capabilities.add(b"no-progress")
        self._send, self._private, self._shallow_lines = send, private, b""
        if (login := _LOGIN.match(url)) and login[2]:
            pair = base64.b64encode(b":".join(map(unquote_to_bytes, login[2].partition(":")[::2])))
            self._private = [*private, ("Authorization", f"Basic {pair.decode()}")]

    def _http_request(
        self, url: str, headers: Any = None, data: Any = None, raise_for_status: bool = True
    ) -> tuple[Any, Callable[[int], bytes]]:
        """As in git, only the first request is redirected, and the rest go where it led."""
        first, usual = url, [("User-Agent", f"git/{VERSION}"), *headers.items()]
        for _ in range(_MOST_REDIRECTS):
            reply = self._send(url, usual + self._private, data)
            if data is not None or reply.status not in (301, 302, 303, 307, 308):
                break
            reply.close()
            url = _LOGIN.sub(r"\1", urljoin(url, reply.header("location")))
            if not re.match("https?://", url):
                raise GitProtocolError("unable to update url base from redirection")
            if _origin(url) != _origin(first):
                self._private = []
        else:
            raise GitProtocolError(f"Maximum ({_MOST_REDIRECTS}) redirects followed")
        if reply.status != 200 or not reply.content_type.startswith("application/x-git-"):
            raise Refused(reply)
        reply.redirect_location = url if url != first else ""
        return reply, reply.read

    def _smart_request(self, service: str, url: str, data: Any) -> Any:
        """A request is sent whole, since an isolate must give its length first."""
        whole = data if isinstance(data, bytes) else b"".join((self._shallow_lines, *data))
        return super()._smart_request(service, url, whole)

    def _discover_references(self, *_: Any, **__: Any) -> Any:
        """dulwich would ask again for each transfer, and might then act on other refs."""
        return self._advertised

    def list_refs(self, service: bytes) -> None:
        """Sets `refs`, what its tags are `peeled` to, and the branch that is its `head`."""
        advertised: Any = super()._discover_references(service, self._base_url, 0)
        refs, capabilities, _, symrefs, peeled = self._advertised = advertised
        self.refs: Refs = {name: refs[name] for name in refs if re.match(b"HEAD$|refs/", name)}
        self.peeled: Refs = peeled
        self.head: bytes = symrefs.get(b"HEAD", b"")
        self.is_sha256 = b"object-format=sha256" in capabilities

    def download(
        self,
        wants: list[ObjectID],
        haves: Iterable[ObjectID],
        shallow: set[ObjectID],
        depth: int,
        write: Callable[[bytes], int],
        progress: Callable[[bytes], None] | None = None,
    ) -> tuple[set[ObjectID], set[ObjectID]]:
        """Writes a pack. Returns the commits that have become shallow, and those that have ceased
        to be. A `depth` of 0 asks for no limit."""
        walker: Any = _Haves(haves, shallow)
        result = self.fetch_pack("", lambda *_, **__: wants, walker, write, progress, depth or None)
        return result.new_shallow or set(), result.new_unshallow or set()

    def upload(
        self,
        updates: Refs,
        shallow: Iterable[ObjectID],
        pack: tuple[int, Iterator[UnpackedObject]],
        progress: Callable[[bytes], None],
    ) -> dict[bytes, str]:
        """Returns the reason for each ref that was refused. An id of zeros deletes a ref."""
        self._shallow_lines = b"".join(pkt_line(b"shallow %s\n" % oid) for oid in shallow)
        wanted: Any = updates
        try:
            result = self.send_pack("", lambda _: wanted, lambda *_, **__: pack, progress)
        except SendPackError as error:
            return dict.fromkeys(updates, error.args[0].decode(errors="replace"))
        report: Any = result.ref_status or {}
        reasons = {name: report.get(name, "the remote gave no report") for name in updates}
        return {name: reason for name, reason in reasons.items() if reason is not None}
