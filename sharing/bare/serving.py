"""The server's half of git's smart HTTP protocol, version 0.

dulwich's own handlers report a push that lost a race as accepted, check no connectivity, and
break off when a shallow clone fetches.
"""

import re
from collections.abc import Iterator
from typing import IO, Any

from dulwich.objects import Commit
from dulwich.protocol import Protocol
from dulwich.refs import check_ref_format

from primitives.errors import DeskhandError
from sharing.bare.repository import BRANCHES, Refs, Repository

UPLOAD, RECEIVE = "git-upload-pack", "git-receive-pack"
_ABILITIES = {
    UPLOAD: b"multi_ack_detailed side-band-64k ofs-delta shallow deepen-relative no-progress "
    b"include-tag thin-pack allow-reachable-sha1-in-want",
    RECEIVE: b"report-status delete-refs side-band-64k quiet atomic ofs-delta",
}
_NONE = b"0" * 40
_UPDATE = re.compile(rb"([0-9a-f]{40}) ([0-9a-f]{40}) ([^\0\n]{1,255})(?:\0(.*))?\n?", re.S)
_MOST_REFS = 20_000
_BAND_BYTES = 65515


def _lines(wire: Protocol) -> Iterator[bytes]:
    while not wire.eof() and (line := wire.read_pkt_line()) is not None:
        yield line


def advertise(repository: Repository, service: str, out: IO[bytes]) -> None:
    wire, abilities = Protocol(lambda _: b"", out.write), _ABILITIES[service]
    listed = sorted(repository.refs.items())
    if service == UPLOAD and repository.head in repository.refs:
        listed.insert(0, (b"HEAD", repository.refs[repository.head]))
        abilities += b" symref=HEAD:" + repository.head
    wire.write_pkt_line(b"# service=%s\n" % service.encode())
    wire.write_pkt_line(None)
    for index, (name, sha) in enumerate(
        listed or [(b"capabilities^{}", _NONE)] * (service == RECEIVE)
    ):
        wire.write_pkt_line(b"%s %s%s\n" % (sha, name, b"" if index else b"\0" + abilities))
        if service == UPLOAD and (peeled := repository.peel(sha).id) != sha:
            wire.write_pkt_line(b"%s %s^{}\n" % (peeled, name))
    wire.write_pkt_line(None)


class _Fetch:
    def __init__(self, repository: Repository, wire: Protocol) -> None:
        self.repository, self.wire = repository, wire
        self.tags: set[bytes] = set()
        self.tips: list[Any] = []
        self.asked: set[bytes] = set()
        self.theirs_end_at: set[bytes] = set()
        self.depth = 0
        for line in _lines(wire):
            verb, value, *more = line.split()
            self.asked.update(more)
            if verb == b"want" and value in repository.objects:
                self.tips.append(repository.peel(value, self.tags))
            elif verb == b"shallow":
                self.theirs_end_at |= self._commits([value])
            elif verb == b"deepen":
                self.depth = int(value)
            else:
                raise DeskhandError("EINVAL", f"It cannot serve: {line[:60].decode().strip()}")
        self.wanted: set[bytes] = {tip.id for tip in self.tips if isinstance(tip, Commit)}
        self.ends_at, self.deepened = self.theirs_end_at, set[bytes]()

    def _commits(self, ids: list[bytes]) -> set[bytes]:
        objects = self.repository.objects
        return {sha for sha in ids if sha in objects and isinstance(objects[sha], Commit)}

    def cut_history(self) -> None:
        level, inside, depth = self.wanted, set[bytes](), self.depth
        if b"deepen-relative" in self.asked:
            above = self.repository.history(level, lambda sha: sha not in self.theirs_end_at)
            level, depth = {commit.id for commit in above} & self.theirs_end_at, depth + 1
        while level and (depth := depth - 1):
            inside |= level
            parents = (self.repository.objects[sha].parents for sha in level)
            level = {parent for some in parents for parent in some} - inside
        self.deepened = inside & self.theirs_end_at
        self.ends_at = (self.theirs_end_at - inside) | level
        for verb, ids in {
            b"shallow": level - self.theirs_end_at,
            b"unshallow": self.deepened,
        }.items():
            for sha in sorted(ids):
                self.wire.write_pkt_line(b"%s %s\n" % (verb, sha))
        self.wire.write_pkt_line(None)

    def negotiate(self) -> list[bytes] | None:
        """What both have, once the client is done. Each request repeats what was found before."""
        common: list[bytes] = []
        if self.wire.eof():
            return None
        for line in _lines(self.wire):
            if line.strip() == b"done":
                self.wire.write_pkt_line(b"ACK %s\n" % common[-1] if common else b"NAK\n")
                return common
            for sha in self._commits([line.split()[1]]):
                common.append(sha)
                self.wire.write_pkt_line(b"ACK %s common\n" % sha)
        self.wire.write_pkt_line(b"NAK\n")
        return None

    def missing(self, common: list[bytes]) -> set[bytes]:
        repository, ends = self.repository, self.theirs_end_at
        theirs = {one.id for one in repository.history({*common, *ends}, lambda s: s not in ends)}
        starts = self.wanted.union(*(repository.objects[sha].parents for sha in self.deepened))
        met = list(repository.history(starts, lambda s: s not in theirs and s not in self.ends_at))
        seen: set[bytes] = set()
        for _ in repository.contents((one.tree for one in met if one.id in theirs), seen):
            pass
        fresh = [one for one in met if one.id not in theirs]
        tops = [one.tree for one in fresh] + [t.id for t in self.tips if t.id not in self.wanted]
        found = {one.id for one in fresh} | {*repository.contents(tops, seen)}
        for sha in repository.refs.values() if b"include-tag" in self.asked else ():
            if repository.peel(sha).id in found:
                repository.peel(sha, self.tags)
        return found | self.tags


def upload(repository: Repository, body: IO[bytes], out: IO[bytes]) -> dict[str, Any]:
    fetch = _Fetch(repository, wire := Protocol(body.read, out.write))
    if fetch.tips and fetch.depth > 0:
        fetch.cut_history()
    if not fetch.tips or (common := fetch.negotiate()) is None:
        return {}
    ids, is_banded = fetch.missing(common), b"side-band-64k" in fetch.asked
    repository.write_pack(_band(wire) if is_banded else out.write, ids)
    if is_banded:
        wire.write_pkt_line(None)
    return {"objects": len(ids)}


def _band(wire: Protocol) -> Any:
    def write(data: bytes) -> None:
        for at in range(0, len(data), _BAND_BYTES):
            wire.write_pkt_line(b"\1" + bytes(data[at : at + _BAND_BYTES]))

    return write


def why_not(repository: Repository, refs: Refs, name: bytes, sha: bytes) -> str | None:
    """Why a ref cannot be set, beside the others."""
    if not name.startswith(b"refs/") or not check_ref_format(name):  # type: ignore[arg-type]
        return "it is not the name of a ref"
    if sha not in repository.objects:
        return "its objects were not sent"
    if name.startswith(BRANCHES) and not isinstance(repository.objects[sha], Commit):
        return "a branch must be a commit"
    if name not in refs and len(refs) >= _MOST_REFS:
        return f"a repository may have {_MOST_REFS} refs"
    return None


def _clashes(refs: Refs) -> set[bytes]:
    """On a client's disk, one would be a file and the other a directory."""
    found = set()
    for name in refs:
        above = name
        while above := above.rpartition(b"/")[0]:
            found |= {name, above} if above in refs else set()
    return found


def receive(
    repository: Repository, body: IO[bytes], out: IO[bytes], room: int, too_large: str
) -> dict[str, Any]:
    wire = Protocol(body.read, out.write)
    lines = [line for line in wire.read_pkt_seq() if not line.startswith(b"shallow ")]
    found = [match for line in lines if (match := _UPDATE.fullmatch(line))]
    if len(found) != len(lines):
        raise DeskhandError("EINVAL", "This is not a push.")
    if not found:  # git asks this before it sends a large one.
        return {}
    asked, trouble = (found[0][4] or b"").split(), None
    try:
        if any(one[2] != _NONE for one in found):
            repository.take(body, room)
    except DeskhandError as error:
        trouble = too_large if error.code == "EDQUOT" else error.message
    refs, refused = dict(repository.refs), dict[bytes, str]()
    for old, new, name, _ in (one.groups() for one in found):
        stale = "it has moved meanwhile, so fetch first" if refs.get(name, _NONE) != old else None
        if why := trouble or stale or (new != _NONE and why_not(repository, refs, name, new)):
            refused[name] = why
        elif new == _NONE:
            refs.pop(name, None)
        else:
            refs[name] = new
    for name in _clashes(refs) - repository.refs.keys():
        refused[name] = "another ref's name is in its way"
        del refs[name]
    growth = sum(len(name) + 42 for name in refs.keys() - repository.refs.keys())
    if growth > room:
        refs, refused = repository.refs, {one[3]: too_large for one in found}
    if refused and b"atomic" in asked:
        refs, refused = repository.refs, {one[3]: "atomic push failed" for one in found} | refused
    moved = [one.groups()[:3] for one in found if one[3] not in refused]
    repository.refs = refs
    repository.save()
    report = Protocol(body.read, _band(wire)) if b"side-band-64k" in asked else wire
    report.write_pkt_line(b"unpack ok\n")
    for name in (one[3] for one in found):
        why = refused.get(name)
        report.write_pkt_line(b"ng %s %s\n" % (name, why.encode()) if why else b"ok %s\n" % name)
    report.write_pkt_line(None)
    if report is not wire:
        wire.write_pkt_line(None)
    shown = [[part.decode(errors="replace") for part in one] for one in moved[:20]]
    return {
        "refs": {name: {"from": old, "to": new} for old, new, name in shown},
        "updated": len(moved),
        "refused": len(refused),
    }
