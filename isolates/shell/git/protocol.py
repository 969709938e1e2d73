"""Version 0 of git's smart protocol, which every server speaks."""

import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from dulwich.protocol import pkt_line

from isolates.shell.codec import raw, text
from isolates.shell.errors import Unsupported
from isolates.shell.git import history, packs
from isolates.shell.git.database import Database
from isolates.shell.git.errors import GitError, fatal
from isolates.shell.git.names import is_ref_name
from isolates.shell.git.objects import GITLINK, ID, TREE, ZERO, Commit, Tag, tree_entries
from isolates.shell.git.transport import AGENT, Transport

UPLOAD, RECEIVE = "git-upload-pack", "git-receive-pack"
_MOST_HAVES = 256


def _packets(data: bytearray) -> Iterator[bytes]:
    """Without the flushes. A pack that comes outside any packet is given as the first band."""
    at = 0
    while at < len(data):
        if (head := bytes(data[at : at + 4])) == b"PACK":
            yield b"\1" + data[at:]
            return
        if not re.fullmatch(b"[0-9a-fA-F]{4}", head) or at + int(head, 16) > len(data):
            raise fatal("protocol error: bad line length")
        packet, at = bytes(data[at + 4 : at + int(head, 16)]), at + max(int(head, 16), 4)
        if packet.startswith((b"ERR ", b"\3")):
            raise fatal(
                f"remote error: {text(packet.removeprefix(b'ERR ').lstrip(bytes([3]))).strip()}"
            )
        if packet:
            yield packet


def _framed(lines: list[str]) -> bytes:
    return b"".join(pkt_line(raw(f"{line}\n")) for line in lines)


def _named_by(found: packs.Object) -> list[str]:
    """The objects that one needs, but for a commit's parents."""
    kind, data = found
    if kind == "tree":
        return [oid for _, mode, oid in tree_entries(data) if mode != GITLINK]
    if kind == "commit":
        return [Commit.parse(data).tree]
    return [Tag.parse(data).target] if kind == "tag" else []


def _missing_there(objects: Database, tips: list[str], theirs: list[str]) -> list[str]:
    found: dict[str, None] = {}
    stops = [oid for kind, oid in map(objects.peel, theirs) if kind == "commit"]
    starts, loose = list[tuple[int, str]](), list[tuple[int, str]]()
    for oid in tips:
        while (kind := objects.get(oid)[0]) == "tag" and oid not in found:
            found[oid], oid = None, Tag.parse(objects.get(oid)[1]).target
        (starts if kind == "commit" else loose).append((TREE if kind == "tree" else 0, oid))
    commits = history.between(objects, [oid for _, oid in starts], stops)
    edge = {parent for oid in commits for parent in objects.commit(oid).parents} - {*commits}
    known: set[str] = set()

    def visit(todo: list[tuple[int, str]]) -> Iterator[str]:
        while todo:
            mode, oid = todo.pop()
            if oid not in known and mode != GITLINK:
                known.add(oid)
                todo += [entry[1:] for entry in objects.entries(oid)] if mode == TREE else []
                yield oid

    list(visit([(TREE, objects.tree_of(oid)) for oid in edge]))
    return [*found, *commits, *visit([(TREE, objects.tree_of(oid)) for oid in commits] + loose)]


class Connection:
    def __init__(self, transport: Transport, service: str, warn: Callable[[str], None]) -> None:
        self._transport, self._service, self._warn = transport, service, warn
        self.url = transport.shown
        self.refs: dict[str, str] = {}
        self.peeled: dict[str, str] = {}
        self._abilities: list[str] = []

    async def open(self) -> "Connection":
        for packet in _packets(await self._transport.discover(self._service)):
            line, _, abilities = text(packet).removesuffix("\n").partition("\0")
            self._abilities += abilities.split()
            oid, _, name = line.partition(" ")
            is_ref = name == "HEAD" or name.startswith("refs/")
            if ID.fullmatch(oid) and is_ref and is_ref_name(bare := name.removesuffix("^{}")):
                (self.refs if bare == name else self.peeled)[bare] = oid
        if "object-format=sha256" in self._abilities:
            raise Unsupported("git's SHA-256 repositories")
        return self

    @property
    def head(self) -> str | None:
        """The branch that the remote's HEAD is on."""
        for ability in self._abilities:
            if (name := ability.removeprefix("symref=HEAD:")).startswith("refs/heads/"):
                return name if is_ref_name(name) else None
        names = ("refs/heads/main", "refs/heads/master", *self.refs)
        heads = (name for name in names if name.startswith("refs/heads/"))
        return next(
            (name for name in heads if self.refs.get(name, "") == self.refs.get("HEAD")), None
        )

    def _choose(self, *wanted: str) -> str:
        chosen = [name for name in wanted if name in self._abilities]
        has_agent = any(name.startswith("agent=") for name in self._abilities)
        return " ".join(chosen + [f"agent={AGENT}"] * has_agent)

    def _split(self, reply: bytearray) -> tuple[bytearray, list[str]]:
        """The first band, and the lines that are in none. The reply is emptied."""
        band, lines, said = bytearray(), [], b""
        for packet in _packets(reply):
            if packet[0] == 1:
                band += memoryview(packet)[1:]
            elif packet[0] == 2:
                said += packet[1:]
            else:
                lines.append(text(packet).strip())
        reply.clear()
        for line in said.splitlines():
            self._warn(f"remote: {text(line)}")
        return band, lines

    async def fetch(
        self, objects: Database, ids: list[str], have: list[str], depth: int = 0
    ) -> None:
        """Stores nothing unless all that the new objects name is there."""
        wants = [oid for oid in dict.fromkeys(ids) if depth or oid not in objects]
        if not wants:
            return
        if objects.shallow and not depth:
            # dulwich's server fails if it is told of a shallow history without a depth. Mostly
            # it need not be, and if objects are then missing, the pack is turned down.
            with suppress(GitError):
                await self._fetch(objects, wants, have, 0, set())
                return
        await self._fetch(objects, wants, have, depth, objects.shallow)

    async def _fetch(
        self, objects: Database, wants: list[str], have: list[str], depth: int, told: set[str]
    ) -> None:
        if (depth or told) and "shallow" not in self._abilities:
            raise fatal("Server does not support shallow clients")
        chosen = self._choose(
            "multi_ack_detailed",
            "side-band-64k",
            "thin-pack",
            "ofs-delta",
            "no-progress",
            "include-tag",
            "shallow",
        )
        lines = [f"want {wants[0]} {chosen}", *(f"want {oid}" for oid in wants[1:])]
        lines += [f"shallow {oid}" for oid in sorted(told)]
        lines += [f"deepen {depth}"] * bool(depth)
        shared = [oid for oid in self.refs.values() if have and oid in objects]
        tips = [oid for kind, oid in map(objects.peel, shared + have) if kind == "commit"]
        common = dict.fromkeys((*tips, *itertools.islice(history.walk(objects, tips), _MOST_HAVES)))
        body = _framed(lines) + b"0000" + _framed([*(f"have {oid}" for oid in common), "done"])
        pack, lines = self._split(await self._transport.post(UPLOAD, [body]))
        edge, deepened = (
            {line[-40:] for line in lines if re.fullmatch(f"{word} {ID.pattern}", line)}
            for word in ("shallow", "unshallow")
        )
        shallow, needed, arrived = (objects.shallow | edge) - deepened, set(wants), set()

        def inspect(oid: str, found: packs.Object) -> None:
            arrived.add(oid)
            needed.update(_named_by(found))
            if found[0] == "commit" and oid not in shallow:
                needed.update(Commit.parse(found[1]).parents)

        listing = packs.receive(pack, objects.find, inspect)
        if not all(oid in objects for oid in needed - arrived):
            raise fatal("remote did not send all necessary objects")
        if listing:
            objects.add_pack(pack, listing)
        if shallow != objects.shallow:
            objects.set_shallow({oid for oid in shallow if oid in objects})

    async def push(self, objects: Database, updates: dict[str, str]) -> dict[str, str]:
        """Returns why each ref was refused, if it was. ZERO deletes one."""
        lines = [f"{self.refs.get(name, ZERO)} {oid} {name}" for name, oid in updates.items()]
        lines[0] += "\0" + self._choose("report-status", "side-band-64k")
        body = b"".join(pkt_line(raw(line)) for line in lines) + b"0000"
        parts: list[bytes | str] = [body]
        if tips := [oid for oid in updates.values() if oid != ZERO]:
            theirs = [oid for oid in self.refs.values() if oid in objects]
            missing = _missing_there(objects, tips, theirs)
            parts.insert(
                0, _framed([f"shallow {oid}" for oid in missing if oid in objects.shallow])
            )
            parts.append(bytes(packs.build(missing, objects.get)[0]))
        band, lines = self._split(await self._transport.post(RECEIVE, parts))
        lines += [text(packet).strip() for packet in _packets(band)]
        refusals = dict.fromkeys(updates, lines[0] if lines else "the remote gave no report")
        for verdict, name, *why in (line.split(" ", 2) for line in lines if " " in line):
            if verdict == "ng":
                refusals[name] = "".join(why) or "failed"
            elif verdict == "ok" and "unpack ok" in lines:
                refusals.pop(name, None)
        return refusals
