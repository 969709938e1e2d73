"""Copying another server's repository. Every request goes through the gateway."""

import http.client
import io
import re
import socket
import stat
import tarfile
import tempfile
from collections.abc import Callable
from typing import IO, Any

from dulwich.object_store import iter_tree_contents
from dulwich.objects import S_ISGITLINK, Commit, ObjectID

from computerd import gateway
from egress.urls import without_password
from isolates.git_client import UPLOAD, Client, Headers, Refused, Reply
from primitives.errors import DeskhandError
from sharing.bare.repository import BRANCHES, Refs, Repository

_TAGS = b"refs/tags/"
_STALL_SECONDS = 120


class Source:
    """`address` is the gateway's socket, and `room` is the most bytes that may be stored."""

    def __init__(self, url: str, ref: str, address: str, caller: list[Any], room: int) -> None:
        self.ref, self.room = ref, room
        self._url, self._address, self._caller = url, address, gateway.Caller(*caller)
        self.client = Client(url, self._send, [])

    def _send(self, url: str, headers: Headers, data: bytes | None) -> Reply:
        connection = http.client.HTTPConnection("gateway")
        connection.sock, theirs = socket.socketpair()
        connection.sock.settimeout(_STALL_SECONDS)
        with theirs:
            gateway.hand_over(self._address, self._caller, theirs)
        connection.request("GET" if data is None else "POST", url, data, dict(headers))
        reply = connection.getresponse()
        if kind := reply.getheader(gateway.HEADER.decode()):
            code = "EACCES" if kind.startswith("denied") else "EUNAVAILABLE"
            raise DeskhandError(code, reply.read(2000).decode(errors="replace").strip())
        return Reply(reply.status, lambda name: reply.getheader(name, ""), reply)

    def fetch(self, into: Repository, choose: Callable[[Refs], Refs], depth: int) -> Refs:
        """Returns the refs that were chosen."""
        with tempfile.TemporaryFile() as pack:

            def keep(data: bytes) -> int:
                if pack.tell() > self.room:
                    raise DeskhandError("EDQUOT", "It does not fit.")
                return pack.write(data)

            try:
                self.client.list_refs(UPLOAD)
                chosen = choose(self.client.refs)
                self.client.download([*{*chosen.values()}], [], set(), depth, keep)
            except Refused as refused:
                status = refused.reply.status
                said = f"answered {status}" if status != 200 else "is no git server"
                raise DeskhandError("EINVAL", f"{without_password(self._url)} {said}.") from None
            if pack.tell():
                pack.seek(0)
                into.add_pack(pack, self.room, is_whole=not depth)
        return chosen


def _named(refs: Refs, ref: str) -> Refs:
    name = ref.encode() or b"HEAD"
    for whole in (BRANCHES + name, _TAGS + name, name):
        if whole in refs:
            return {whole: refs[whole]}
    if re.fullmatch(b"[0-9a-f]{40}", name):
        return {name: ObjectID(name)}
    raise DeskhandError("ENOENT", f"The repository has no branch or tag {name.decode()[:100]}.")


def copy(repository: Repository, source: Source) -> dict[str, Any]:
    def choose(refs: Refs) -> Refs:
        usual = {name: sha for name, sha in refs.items() if name.startswith((BRANCHES, _TAGS))}
        return _named(usual, source.ref) if source.ref else usual

    refs, head = source.fetch(repository, choose, 0), source.client.head
    for name, sha in refs.items():
        if why := repository.ref_problem(repository.refs, name, sha):
            raise DeskhandError("EINVAL", f"{name[:100]!r} cannot be imported: {why}.")
        repository.refs[name] = sha
    repository.head = head if head in refs else repository.head
    repository.save()
    return {"refs": len(refs)}


def export(scratch: Repository, source: Source, out: IO[bytes]) -> dict[str, Any]:
    """Writes one commit's files as a tar archive."""
    ref, room = source.ref, source.room
    (sha,) = source.fetch(scratch, lambda refs: _named(refs, ref), 1).values()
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
                member.type = tarfile.SYMTYPE
                member.linkname = data.decode(errors="surrogateescape")
            else:
                member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return {"commit": commit.id.decode()}
