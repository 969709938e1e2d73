"""The server's half of git's smart HTTP protocol, version 0.

dulwich's own handlers report a push that lost a race as accepted, check no connectivity, and
break off when a shallow clone fetches.
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

from dulwich.objects import ZERO_SHA, Commit, ObjectID
from dulwich.protocol import Protocol

from primitives.errors import DeskhandError
from sharing.bare.repository import Refs, Repository

UPLOAD, RECEIVE = "git-upload-pack", "git-receive-pack"
_CAPABILITIES = {
    UPLOAD: b"multi_ack_detailed side-band-64k ofs-delta shallow deepen-relative no-progress "
    b"include-tag thin-pack allow-reachable-sha1-in-want",
    RECEIVE: b"report-status delete-refs side-band-64k quiet atomic ofs-delta",
}
_UPDATE = re.compile(rb"([0-9a-f]{40}) ([0-9a-f]{40}) ([^\0\n]{1,255})(?:\0(.*))?\n?", re.S)


def _lines(wire: Protocol) -> Iterator[bytes]:
    while not wire.eof() and (line := wire.read_pkt_line()) is not None:
        yield line


def advertise(repository: Repository, service: str, out: IO[bytes]) -> None:
    wire, capabilities = Protocol(lambda _: b"", out.write), _CAPABILITIES[service]
    listed = sorted(repository.refs.items())
    if service == UPLOAD and repository.head in repository.refs:
        listed.insert(0, (b"HEAD", repository.refs[repository.head]))
        capabilities += b" symref=HEAD:" + repository.head
    wire.write_pkt_line(b"# service=%s\n" % service.encode())
    wire.write_pkt_line(None)
    if not listed and service == RECEIVE:
        listed = [(b"capabilities^{}", ZERO_SHA)]
    for index, (name, sha) in enumerate(listed):
        wire.write_pkt_line(b"%s %s%s\n" % (sha, name, b"" if index else b"\0" + capabilities))
        if service == UPLOAD and (peeled := repository.peel(sha).id) != sha:
            wire.write_pkt_line(b"%s %s^{}\n" % (peeled, name))
    wire.write_pkt_line(None)


class _Fetch:
    def __init__(self, repository: Repository, wire: Protocol) -> None:
        self.repository, self.wire = repository, wire
        self.tags: set[bytes] = set()
        self.tips: list[Any] = []
        self.capabilities: set[bytes] = set()
        self.their_shallow: set[bytes] = set()
        self.depth = 0
        for line in _lines(wire):
            verb, value, *more = line.split()
            self.capabilities.update(more)
            if verb == b"want" and value in repository.objects:
                self.tips.append(repository.peel(value, self.tags))
            elif verb == b"shallow":
                self.their_shallow |= self._commits([value])
            elif verb == b"deepen":
                self.depth = int(value)
            else:
                raise DeskhandError("EINVAL", f"It cannot serve: {line[:60].decode().strip()}")
        self.wanted: set[bytes] = {tip.id for tip in self.tips if isinstance(tip, Commit)}
        self.shallow, self.deepened = self.their_shallow, set[bytes]()

    def _commits(self, ids: list[bytes]) -> set[bytes]:
        objects = self.repository.objects
        return {sha for sha in ids if sha in objects and isinstance(objects[sha], Commit)}

    def cut_history(self) -> None:
        level, inside, depth = self.wanted, set[bytes](), self.depth
        if b"deepen-relative" in self.capabilities:
            above = self.repository.history(level, lambda sha: sha not in self.their_shallow)
            level, depth = {commit.id for commit in above} & self.their_shallow, depth + 1
        while level and (depth := depth - 1):
            inside |= level
            parents = (self.repository.objects[sha].parents for sha in level)
            level = {parent for some in parents for parent in some} - inside
        self.deepened = inside & self.their_shallow
        self.shallow = (self.their_shallow - inside) | level
        for verb, ids in ((b"shallow", level - self.their_shallow), (b"unshallow", self.deepened)):
            for sha in sorted(ids):
                self.wire.write_pkt_line(b"%s %s\n" % (verb, sha))
        self.wire.write_pkt_line(None)

    def negotiate(self) -> list[bytes] | None:
        """Returns what both have, once the client is done. Each request repeats what was found."""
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
        repository, theirs = self.repository, self.their_shallow
        older = (parent for sha in self.deepened for parent in repository.objects[sha].parents)
        wants = [*(tip.id for tip in self.tips), *older]
        found = repository.missing({*common, *theirs}, wants, theirs | self.shallow)
        for sha in repository.refs.values() if b"include-tag" in self.capabilities else ():
            if repository.peel(sha).id in found:
                repository.peel(sha, self.tags)
        return found | self.tags


def upload(repository: Repository, body: IO[bytes], out: IO[bytes]) -> dict[str, Any]:
    fetch = _Fetch(repository, wire := Protocol(body.read, out.write))
    if fetch.tips and fetch.depth > 0:
        fetch.cut_history()
    if not fetch.tips or (common := fetch.negotiate()) is None:
        return {}
    ids, is_banded = fetch.missing(common), b"side-band-64k" in fetch.capabilities
    repository.write_pack(_band(wire) if is_banded else out.write, ids)
    if is_banded:
        wire.write_pkt_line(None)
    return {"objects": len(ids)}


def _band(wire: Protocol) -> Any:
    return partial(wire.write_sideband, 1)


def _clashes(refs: Refs) -> set[bytes]:
    """Finds the names of which one would be a file on a client's disk, and one its directory."""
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
    if not found:  # git sends an empty push before a large one.
        return {}
    asked, trouble = (found[0][4] or b"").split(), None
    try:
        if any(one[2] != ZERO_SHA for one in found):
            repository.add_pack(body, room)
    except DeskhandError as error:
        trouble = too_large if error.code == "EDQUOT" else error.message
    refs, refused = dict(repository.refs), dict[bytes, str]()
    for old, new, name, _ in (one.groups() for one in found):
        stale = (
            "it has moved meanwhile, so fetch first" if refs.get(name, ZERO_SHA) != old else None
        )
        if why := trouble or stale or (new != ZERO_SHA and repository.ref_problem(refs, name, new)):
            refused[name] = why
        elif new == ZERO_SHA:
            refs.pop(name, None)
        else:
            refs[name] = ObjectID(new)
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
