"""A dulwich object store whose loose objects and packs are read and written through the host."""

import bisect
import io
import re
import zlib
from binascii import hexlify, unhexlify
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from stat import S_ISDIR
from typing import Any, NamedTuple, cast

import dulwich.pack as packfile
from dulwich.errors import ObjectFormatException
from dulwich.object_format import SHA1
from dulwich.object_store import BaseObjectStore
from dulwich.objects import Blob, Commit, ShaFile, Tag, Tree, object_header, parse_tree

from isolates.limits import MIB, PIECE_BYTES
from isolates.shell.codec import raw, text
from isolates.shell.git import objects
from isolates.shell.git.errors import MALFORMED, fatal
from isolates.shell.git.git_dir import GitDir
from isolates.shell.git.objects import EMPTY_TREE, GITLINK, TREE, FileMap, Id, Item

_PENDING_BYTES = _CACHED_BYTES = 32 * MIB
_MOST_LOOSE = 100  # More new objects than this are written as one pack.
_KINDS = {kind.type_num: kind.type_name.decode() for kind in (Commit, Tree, Blob, Tag)}
_NUMBERS = {raw(name): number for number, name in _KINDS.items()}
_PARENTS = re.compile(rb"\A(tree .*\n)(?:parent .*\n)*")
_HEADER = re.compile(
    rb"tree (\w{40})\n((?:parent \w{40}\n)*)author .*\ncommitter .*> ([0-9]{1,18}) [-+][0-9]{4}\n"
)
_DATE = re.compile(rb"^((?:author|committer|tagger) [^>\n]*).*", re.M)


class Header(NamedTuple):
    """A walk needs only this much of a commit."""

    tree: Id
    parents: list[Id]
    time: int


class _PackData(packfile.PackData):
    """It reads a pack in pieces. dulwich would hold the whole file, which may not fit in memory,
    so it is shown only a header and a checksum."""

    def __init__(self, git_dir: GitDir, path: str, index: packfile.PackIndex) -> None:
        ends = b"".join(
            (*packfile.pack_header_chunks(len(index)), index.get_pack_checksum() or b"")
        )
        super().__init__(path, SHA1, io.BytesIO(ends), delta_base_cache_limit=_CACHED_BYTES)
        pieces = git_dir.files.pieces
        self._piece = lru_cache(32)(lambda number: next(pieces(path, number * PIECE_BYTES), b""))

    def _read(self, size: int) -> bytes:
        number, at = divmod(self._offset, PIECE_BYTES)
        data = self._piece(number)[at : at + size]
        if at + size > PIECE_BYTES:
            data += self._piece(number + 1)[: at + size - PIECE_BYTES]
        self._offset += len(data)
        return data

    def get_unpacked_object_at(self, offset: int, **_: Any) -> packfile.UnpackedObject:
        self._offset: int = offset
        return packfile.unpack_object(self._read, SHA1.hash_func, zlib_bufsize=8192)[0]


class _Unpacker(packfile.UnpackedObjectIterator):
    _compute_crc32 = True  # The pack's index needs it.


def _parse(number: int, data: bytes, oid: Id) -> ShaFile:
    """git reads a missing or malformed date as 1970, where dulwich would refuse the object."""
    with suppress(ObjectFormatException):
        parsed = ShaFile.from_raw_string(number, data, oid)
        if not isinstance(parsed, Commit) or parsed.commit_time is not None:
            return parsed
    head, gap, message = data.partition(b"\n\n")
    # The committer that is added counts only if there is none before it.
    head = _DATE.sub(rb"\1> 0 +0000", head.rstrip(b"\n") + b"\ncommitter <")
    return ShaFile.from_raw_string(number, head + gap + message, oid)


def _listed(tree: bytes) -> list[tuple[bytes, int, bytes]]:
    try:
        return [*parse_tree(tree, 20)]
    except MALFORMED:
        raise fatal("a tree is corrupt") from None


def _canonical_mode(mode: int) -> int:
    kind = mode & 0o170000
    if kind == 0o100000:
        return objects.EXECUTABLE if mode & 0o100 else objects.REGULAR
    return kind if kind in (objects.LINK, TREE) else GITLINK


def _referenced_by(number: int, data: bytes, oid: Id, shallow: set[Id]) -> list[Any]:
    if number == Tree.type_num:
        return [child for _, mode, child in parse_tree(data, 20) if mode != GITLINK]
    if isinstance(parsed := _parse(number, data, oid), Commit):
        return [parsed.tree, *([] if oid in shallow else parsed.parents)]
    return [parsed.object[1]] if isinstance(parsed, Tag) else []


class ObjectStore(BaseObjectStore):
    """New objects wait in memory until `flush`. A run that is killed is still committed, so that
    is called before the index or a ref names them."""

    def __init__(self, git_dir: GitDir) -> None:
        super().__init__()
        self._git_dir = git_dir
        self._pending: dict[Id, tuple[int, bytes]] = {}
        self._pending_bytes = 0
        self._loose: dict[bytes, set[Id]] = {}
        self._commits: dict[bytes, Commit] = {}
        self.header = cache(self._header)
        self._raw_commits: dict[Id, tuple[int, bytes]] = {}  # A walk's caller reads them again.
        self.entries = lru_cache(16)(self._entries)  # A log compares each tree twice.

    @cached_property
    def packs(self) -> list[packfile.Pack]:
        names = {name for name, _ in self._git_dir.scan("objects/pack")}
        stems = sorted(n[:-4] for n in names if n.endswith(".idx") and f"{n[:-4]}.pack" in names)
        return [self._open_pack(f"objects/pack/{stem}") for stem in stems]

    def _open_pack(self, stem: str) -> Any:
        file = io.BytesIO(self._git_dir.files.read(f"{stem}.idx"))
        try:
            index = packfile.load_pack_index_file(stem, file, SHA1)
            return packfile.Pack.from_objects(
                _PackData(self._git_dir, f"{stem}.pack", index), index
            )
        except MALFORMED:
            raise fatal(f"the pack index {stem}.idx is corrupt") from None

    @cached_property
    def shallow(self) -> set[Id]:
        return {*map(Id, (self._git_dir.read("shallow") or b"").split())}

    def _loose_beside(self, prefix: bytes) -> set[Id]:
        if (fan := prefix[:2]) not in self._loose:
            names = self._git_dir.scan(f"objects/{text(fan)}")
            self._loose[fan] = {Id(fan + raw(name)) for name, _ in names}
        return self._loose[fan]

    def __contains__(self, oid: Any) -> bool:
        is_packed = any(oid in pack for pack in self.packs)
        return is_packed or oid in self._pending or oid in self._loose_beside(oid)

    def iter_prefix(self, prefix: bytes) -> Iterator[Id]:
        """It bisects each index, of which dulwich would scan a 256th for every id in a log."""
        yield from (oid for oid in self._loose_beside(prefix) if oid.startswith(prefix))
        for pack in self.packs:
            at_position, count = cast(packfile.FilePackIndex, pack.index)._unpack_name, len(pack)
            at = bisect.bisect(range(count), unhexlify(prefix.ljust(40, b"0")), key=at_position)
            for position in range(max(at - 1, 0), count):
                if (oid := Id(hexlify(at_position(position)))).startswith(prefix):
                    yield oid
                elif position >= at:
                    break

    def short(self, oid: Id, length: int = 0) -> str:
        length = length or max(7, (sum(map(len, self.packs)).bit_length() + 1) // 2)
        others = {*self.iter_prefix(oid[:length])} - {oid}
        while any(other.startswith(oid[:length]) for other in others) and length < 40:
            length += 1
        return oid[:length].decode()

    def get_raw(self, name: bytes) -> tuple[int, bytes]:
        oid = Id(hexlify(name) if len(name) == 20 else name)
        if oid in self._pending:
            return self._pending[oid]
        try:
            for pack in self.packs:
                with suppress(KeyError):
                    return pack.get_raw(oid)
            if stored := self._git_dir.read(f"objects/{text(oid[:2])}/{text(oid[2:])}"):
                head, _, data = zlib.decompress(stored).partition(b"\0")
                return _NUMBERS[head.partition(b" ")[0]], data
        except MALFORMED:
            raise fatal(f"object {text(oid)} is corrupt") from None
        if oid != EMPTY_TREE:
            raise KeyError(oid)
        return Tree.type_num, b""

    def _require(self, oid: Id) -> tuple[int, bytes]:
        try:
            return self._raw_commits.get(oid) or self.get_raw(oid)
        except KeyError:
            raise fatal(f"bad object {text(oid)}") from None

    def get(self, oid: Id) -> tuple[str, bytes]:
        """Returns the object's kind and content."""
        number, data = self._require(oid)
        return _KINDS[number], data

    def read(self, oid: Id, kind: str = "blob") -> bytes:
        found, data = self.get(oid)
        if found != kind:
            raise fatal(f"object {text(oid)} is a {found}, not a {kind}")
        return data

    def __getitem__(self, oid: Any) -> ShaFile:
        """A commit at the edge of a shallow history has no parents. `get` has the stored bytes."""
        if oid in self._commits:
            return self._commits[oid]
        number, data = self._require(oid)
        data = _PARENTS.sub(rb"\1", data) if oid in self.shallow else data
        try:
            parsed = _parse(number, data, oid)
        except MALFORMED:
            raise fatal(f"object {text(oid)} is corrupt") from None
        if isinstance(parsed, Commit):
            self._commits[oid] = parsed
        return parsed

    def commit(self, oid: Id) -> Commit:
        if not isinstance(found := self[oid], Commit):
            raise fatal(f"object {text(oid)} is a {text(found.type_name)}, not a commit")
        return found

    def _header(self, oid: Id) -> Header:
        """dulwich parses only the unusual commits, because it is much slower."""
        number, data = stored = self._require(oid)
        if number == Commit.type_num and oid not in self.shallow and (found := _HEADER.match(data)):
            self._raw_commits[oid] = stored
            return Header(Id(found[1]), [*map(Id, found[2].split()[1::2])], int(found[3]))
        commit = self.commit(oid)
        return Header(Id(commit.tree), commit.parents, commit.commit_time)

    def commits_among(self, ids: Iterable[Id]) -> list[Id]:
        """A tag stands for what it names."""
        return [found.id for _, found in map(self.peel, ids) if isinstance(found, Commit)]

    def subject(self, oid: Id) -> str:
        return objects.split_message(self.commit(oid))[0]

    def message(self, oid: Id) -> str:
        """It includes a tag's signature."""
        return text(self.get(oid)[1].partition(b"\n\n")[2])

    def tree_of(self, commit: Id | None) -> Id:
        return Id(self.commit(commit).tree) if commit else EMPTY_TREE

    def _entries(self, tree: Id | None) -> FileMap:
        """dulwich's `Tree`, and so its tree diff, would hide a name that is repeated. A checkout
        could then be led through a link."""
        listed = _listed(self.read(tree, "tree")) if tree else []
        found = {text(name): (_canonical_mode(mode), Id(oid)) for name, mode, oid in listed}
        if len(found) < len(listed) or any("/" in name or not name for name in found):
            raise fatal(f"tree {text(tree or b'')} has a repeated or invalid name")
        return found

    def item_at(self, tree: Id, path: str) -> Item | None:
        found: Item | None = TREE, tree
        for name in filter(None, path.split("/")):
            found = self.entries(found[1]).get(name) if found and found[0] == TREE else None
        return found

    def differing(
        self, old: Id | None, new: Id | None, enters: Callable[[str], bool] = bool
    ) -> tuple[FileMap, FileMap]:
        """Returns the files of two trees, less those they share. `enters` picks directories."""
        sides: tuple[FileMap, FileMap] = {}, {}
        todo = [("", old, new)]
        while todo:
            prefix, old, new = todo.pop()
            if len(prefix) > 4096:
                raise fatal("a tree is nested too deeply")
            before, after = self.entries(old), self.entries(new)
            for name in before | after:
                pair = before.get(name), after.get(name)
                if pair[0] == pair[1]:
                    continue
                first, second = (item[1] if item and item[0] == TREE else None for item in pair)
                if (first or second) and enters(prefix + name):
                    todo.append((f"{prefix}{name}/", first, second))
                for side, item in zip(sides, pair, strict=True):
                    if item and item[0] != TREE:
                        side[prefix + name] = item
        return sides

    def flatten(self, tree: Id) -> FileMap:
        return self.differing(None, tree)[1]

    def files_of(self, commit: Id | None) -> FileMap:
        return self.flatten(self.tree_of(commit))

    def contents(self, roots: Iterable[Id], known: set[Id]) -> list[Id]:
        """Returns the roots and all that they name, but for parents and what is `known`, which it
        adds to. dulwich's `MissingObjectFinder` is much slower."""
        found, todo = [], [(TREE, oid) for oid in roots]
        while todo:
            mode, oid = todo.pop()
            if oid in known or mode == GITLINK:
                continue
            known.add(oid)
            found.append(oid)
            number, data = self._require(oid) if S_ISDIR(mode) else (Blob.type_num, b"")
            if number == Commit.type_num:
                todo.append((TREE, self.header(oid).tree))
            elif number == Tree.type_num:
                todo += [(bits, Id(one)) for _, bits, one in _listed(data) if one not in known]
            elif number == Tag.type_num:
                todo.append((TREE, cast(Tag, self[oid]).object[1]))
        return found

    def add(self, kind: type[ShaFile], data: bytes) -> Id:
        if (oid := objects.hash_object(kind, data)) not in self:
            self._pending[oid] = kind.type_num, data
            self._pending_bytes += len(data)
            if self._pending_bytes > _PENDING_BYTES:
                self.flush()
        return oid

    def add_tree(self, files: FileMap) -> Id:
        return [self.add(Tree, data) for data in objects.build_trees(files)][-1]

    def pack_records(self, ids: Iterable[Id]) -> Iterator[packfile.UnpackedObject]:
        for oid in ids:
            number, data = self._require(oid)
            yield packfile.UnpackedObject(number, decomp_chunks=[data], sha=unhexlify(oid))

    def _save_pack(self, pack: bytes, entries: list[Any]) -> None:
        """The index is written last, because a pack without one is not read."""
        stem, index, known = f"objects/pack/pack-{pack[-20:].hex()}", io.BytesIO(), self.packs
        packfile.write_pack_index_v2(index, sorted(entries), pack[-20:])
        self._git_dir.write(f"{stem}.pack", pack, 0o444)
        self._git_dir.write(f"{stem}.idx", index.getvalue(), 0o444)
        known.append(self._open_pack(stem))

    def flush(self) -> None:
        if (count := len(self._pending)) > _MOST_LOOSE:
            file, records = io.BytesIO(), self.pack_records(self._pending)
            entries, _ = packfile.write_pack_data(file.write, records, SHA1, num_records=count)
            self._save_pack(file.getvalue(), [(sha, *where) for sha, where in entries.items()])
        else:
            for oid, (number, data) in self._pending.items():
                stored = zlib.compress(object_header(number, len(data)) + data, 1)
                self._git_dir.write(f"objects/{text(oid[:2])}/{text(oid[2:])}", stored, 0o444)
                self._loose_beside(oid).add(oid)
        self._pending, self._pending_bytes = {}, 0

    def add_fetched(self, file: io.BytesIO, wants: list[Id], shallow: set[Id]) -> None:
        """Stores a pack, and the new edge of a shallow history, only if every object that they
        need is there. A thin pack is given the bases of its deltas."""
        needed, entries = set(wants), dict[Id, Any]()
        try:
            with packfile.PackData("the fetched pack", SHA1, io.BytesIO(file.getvalue())) as pack:
                pack.check()
                for one in (unpacker := _Unpacker.for_pack_data(pack, self.get_raw)):
                    oid, data = Id(hexlify(one.sha())), b"".join(one.obj_chunks or ())
                    entries[oid] = one.sha(), one.offset, one.crc32
                    needed.update(_referenced_by(one.obj_type_num or 0, data, oid, shallow))
            if not all(oid in self for oid in needed - entries.keys()):
                raise fatal("remote did not send all necessary objects")
        except MALFORMED:
            raise fatal("the remote's pack is corrupt or cut short") from None
        bases = {sha for sha in unpacker.ext_refs() if hexlify(sha) not in entries}
        added = packfile.extend_pack(file, bases, self.get_raw, SHA1)[1] if bases else []
        if entries:
            self._save_pack(file.getvalue(), [*entries.values(), *added])
        if shallow != self.shallow:
            self.shallow, self._commits = {oid for oid in shallow if oid in self}, {}
            self.header.cache_clear()
            if self.shallow:
                self._git_dir.write("shallow", b"\n".join(sorted(self.shallow)) + b"\n")
            else:
                self._git_dir.remove("shallow")
