"""Copying another server's repository. Every request goes through the gateway."""

import base64
import http.client
import io
import re
import socket
import stat
import tarfile
import tempfile
from collections.abc import Callable
from typing import IO, Any
from urllib.parse import unquote, urljoin, urlsplit

from dulwich.client import AbstractHttpGitClient
from dulwich.object_store import ObjectStoreGraphWalker, iter_tree_contents
from dulwich.objects import S_ISGITLINK, Commit

from computerd import gateway
from egress.urls import without_password
from primitives.errors import DeskhandError
from sharing.bare.repository import BRANCHES, Refs, Repository
from sharing.bare.serving import why_not

_TAGS = b"refs/tags/"
_REDIRECTS = 5
_STALL_SECONDS = 120


class _Client(AbstractHttpGitClient):
    def __init__(self, url: str, address: str, caller: gateway.Caller) -> None:
        parts = urlsplit(url)
        self._gateway, self._caller, self._origin = (
            address,
            caller,
            urlsplit(without_password(url))[:2],
        )
        login = unquote(f"{parts.username}:{parts.password or ''}").encode()
        self._login = (
            {"Authorization": f"Basic {base64.b64encode(login).decode()}"} if parts.username else {}
        )
        super().__init__(without_password(url))

    def _get_url(self, path: Any) -> str:
        return str(self._base_url)

    def _post_buffer_size(self, url: str) -> int:
        return 1 << 30

    def _send(self, url: str, headers: dict[str, str], data: Any) -> http.client.HTTPResponse:
        connection = http.client.HTTPConnection("gateway")
        connection.sock, theirs = socket.socketpair()
        connection.sock.settimeout(_STALL_SECONDS)
        with theirs:
            gateway.hand_over(self._gateway, self._caller, theirs)
        login = self._login if urlsplit(url)[:2] == self._origin else {}
        headers = headers | login | {"User-Agent": "git/deskhand"}
        connection.request("GET" if data is None else "POST", url, data, headers)
        return connection.getresponse()

    def _http_request(
        self, url: str, headers: Any = None, data: Any = None, raise_for_status: bool = True
    ) -> tuple[Any, Callable[[int], bytes]]:
        first = url
        for _ in range(_REDIRECTS):
            reply: Any = self._send(url, headers or {}, data)
            if reply.status not in (301, 302, 303, 307, 308) or data is not None:
                break
            url = urljoin(url, reply.getheader("Location", ""))
        if kind := reply.getheader(gateway.HEADER.decode()):
            code = "EACCES" if kind.startswith("denied") else "EUNAVAILABLE"
            raise DeskhandError(code, reply.read(2000).decode(errors="replace").strip())
        reply.content_type = reply.getheader("Content-Type", "")
        if reply.status != 200 or not reply.content_type.startswith("application/x-git-"):
            said = f"answered {reply.status}" if reply.status != 200 else "is no git server"
            raise DeskhandError(
                "EINVAL", f"{without_password(first).partition('/info/')[0]} {said}."
            )
        reply.redirect_location = url if url != first else ""
        return reply, reply.read

    def take(
        self, into: Repository, choose: Callable[[Refs], Refs], room: int, depth: int | None
    ) -> tuple[Refs, bytes]:
        """The refs that were chosen, and the branch that is the other side's HEAD."""
        chosen: Refs = {}

        def wants(refs: Any, depth: int | None = None) -> Any:
            chosen.update(choose({name: sha for name, sha in refs.items() if sha}))
            return list({*chosen.values()})

        with tempfile.TemporaryFile() as pack:

            def keep(data: bytes) -> int:
                if pack.tell() > room:
                    raise DeskhandError("EDQUOT", "It does not fit.")
                return pack.write(data)

            nothing = ObjectStoreGraphWalker([], lambda _: [], shallow=set())
            result: Any = self.fetch_pack("", wants, nothing, keep, depth=depth)
            if pack.tell():
                pack.seek(0)
                into.take(pack, room, is_whole=depth is None)
        return chosen, result.symrefs.get(b"HEAD", b"")


def _named(refs: Refs, ref: str) -> Refs:
    name = ref.encode() or b"HEAD"
    for whole in (BRANCHES + name, _TAGS + name, name):
        if whole in refs:
            return {whole: refs[whole]}
    if re.fullmatch(b"[0-9a-f]{40}", name):
        return {name: name}
    raise DeskhandError("ENOENT", f"The repository has no branch or tag {name.decode()[:100]}.")


def copy(
    repository: Repository, url: str, ref: str, address: str, caller: list[Any], room: int
) -> dict[str, Any]:
    def choose(refs: Refs) -> Refs:
        usual = {
            n: sha for n, sha in refs.items() if n.startswith((BRANCHES, _TAGS)) and b"^" not in n
        }
        return _named(usual, ref) if ref else usual

    refs, head = _Client(url, address, gateway.Caller(*caller)).take(repository, choose, room, None)
    for name, sha in refs.items():
        if why := why_not(repository, repository.refs, name, sha):
            raise DeskhandError("EINVAL", f"{name[:100]!r} cannot be imported: {why}.")
        repository.refs[name] = sha
    repository.head = head if head in refs else repository.head
    repository.save()
    return {"refs": len(refs)}


def export(
    scratch: Repository,
    url: str,
    ref: str,
    address: str,
    caller: list[Any],
    room: int,
    out: IO[bytes],
) -> dict[str, Any]:
    client = _Client(url, address, gateway.Caller(*caller))
    (sha,) = client.take(scratch, lambda refs: _named(refs, ref), room, 1)[0].values()
    if not isinstance(commit := scratch.peel(sha), Commit):
        raise DeskhandError("EINVAL", f"{ref[:100]} is not a commit.")
    with tarfile.open(fileobj=out, mode="w|", errors="surrogateescape") as tar:
        for path, mode, blob in iter_tree_contents(scratch.objects, commit.tree):
            assert path
            assert mode
            if {b"", b".", b"..", b".git"} & {*path.lower().split(b"/")}:
                raise DeskhandError("EINVAL", f"The commit holds the path {path[:100]!r}.")
            if S_ISGITLINK(mode):
                continue
            data = scratch.objects[blob].as_raw_string()
            if (room := room - max(len(data), 1)) < 0:
                raise DeskhandError("EDQUOT", "It does not fit.")
            member = tarfile.TarInfo(path.decode(errors="surrogateescape"))
            member.mode, member.mtime = 0o755 if mode & 0o100 else 0o644, commit.commit_time
            if stat.S_ISLNK(mode):
                member.type, member.linkname = (
                    tarfile.SYMTYPE,
                    data.decode(errors="surrogateescape"),
                )
            else:
                member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return {"commit": commit.id.decode()}
