"""A repository's objects, loose and packed."""

import zlib
from collections.abc import Callable
from functools import cached_property

from isolates.limits import MIB
from isolates.shell.git import objects, packs
from isolates.shell.git.errors import fatal
from isolates.shell.git.folder import Folder
from isolates.shell.git.objects import EMPTY_TREE, TREE, Commit, Snapshot, Tag
from isolates.shell.git.packs import Object, Pack

_PENDING_BYTES = 32 * MIB
_MOST_LOOSE = 100  # More new objects than this are written as one pack.


class Database:
    """New objects wait in memory until `flush`, which comes before anything names them."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._pending: dict[str, Object] = {}
        self._pending_bytes = 0
        self._loose: dict[str, set[str]] = {}
        self._commits: dict[str, Commit] = {}

    @cached_property
    def _packs(self) -> list[Pack]:
        names = {name for name, _ in self._folder.scan("objects/pack")}
        stems = sorted(n[:-4] for n in names if n.endswith(".idx") and f"{n[:-4]}.pack" in names)
        return [Pack(self._folder.files, f"objects/pack/{stem}") for stem in stems]

    @cached_property
    def shallow(self) -> set[str]:
        return set(self._folder.text("shallow").split())

    def set_shallow(self, ids: set[str]) -> None:
        if ids:
            self._folder.write("shallow", "".join(f"{oid}\n" for oid in sorted(ids)))
        else:
            self._folder.remove("shallow")
        self.shallow, self._commits = ids, {}

    def _loose_beside(self, prefix: str) -> set[str]:
        if (fan := prefix[:2]) not in self._loose:
            self._loose[fan] = {fan + name for name, _ in self._folder.scan(f"objects/{fan}")}
        return self._loose[fan]

    def __contains__(self, oid: str) -> bool:
        is_packed = any(pack.offset_of(oid) for pack in self._packs)
        return is_packed or oid in self._pending or oid in self._loose_beside(oid)

    def starting_with(self, prefix: str) -> set[str]:
        found = {oid for pack in self._packs for oid, _ in pack.starting_with(prefix)}
        return found | {oid for oid in self._loose_beside(prefix) if oid.startswith(prefix)}

    def short(self, oid: str, length: int = 0) -> str:
        length = length or max(7, (sum(map(len, self._packs)).bit_length() + 1) // 2)
        others = self.starting_with(oid[:length]) - {oid}
        while any(other.startswith(oid[:length]) for other in others) and length < 40:
            length += 1
        return oid[:length]

    def find(self, oid: str) -> Object | None:
        if oid in self._pending:
            return self._pending[oid]
        for pack in self._packs:
            if offset := pack.offset_of(oid):
                return pack.read(offset)
        if (stored := self._folder.read(f"objects/{oid[:2]}/{oid[2:]}")) is None:
            return ("tree", b"") if oid == EMPTY_TREE else None
        try:
            head, _, data = zlib.decompress(stored).partition(b"\0")
        except zlib.error:
            raise fatal(f"loose object {oid} is corrupt") from None
        return head.partition(b" ")[0].decode("latin-1"), data

    def get(self, oid: str) -> Object:
        if (found := self.find(oid)) is None:
            raise fatal(f"bad object {oid}")
        return found

    def read(self, oid: str, kind: str = "blob") -> bytes:
        found, data = self.get(oid)
        if found != kind:
            raise fatal(f"object {oid} is a {found}, not a {kind}")
        return data

    def commit(self, oid: str) -> Commit:
        if oid not in self._commits:
            commit = Commit.parse(self.read(oid, "commit"))
            self._commits[oid] = commit._replace(parents=[]) if oid in self.shallow else commit
        return self._commits[oid]

    def peel(self, oid: str) -> tuple[str, str]:
        """The kind and id of what a tag names, or of the object itself."""
        seen = set()
        while oid not in self._commits and oid not in seen:
            seen.add(oid)
            kind, data = self.get(oid)
            if kind != "tag":
                return kind, oid
            oid = Tag.parse(data).target
        return "commit", oid

    def entries(self, tree: str) -> list[tuple[str, int, str]]:
        return objects.tree_entries(self.read(tree, "tree"))

    def item_at(self, tree: str, path: str) -> objects.Item | None:
        found: objects.Item | None = TREE, tree
        for name in filter(None, path.split("/")):
            entries = self.entries(found[1]) if found and found[0] == TREE else []
            found = next(((mode, oid) for child, mode, oid in entries if child == name), None)
        return found

    def _children(self, tree: str | None) -> Snapshot:
        entries = self.entries(tree) if tree else []
        found = {name: (mode, oid) for name, mode, oid in entries}
        if len(found) < len(entries) or any("/" in name or not name for name in found):
            raise fatal(f"tree {tree} has a repeated or invalid name")
        return found

    def differing(
        self, old: str | None, new: str | None, enters: Callable[[str], bool] = bool
    ) -> tuple[Snapshot, Snapshot]:
        """The files of two trees, less those that they share. `enters` picks directories."""
        sides: tuple[Snapshot, Snapshot] = {}, {}
        todo = [("", old, new)]
        while todo:
            prefix, old, new = todo.pop()
            if len(prefix) > 4096:
                raise fatal("a tree is nested too deeply")
            before, after = self._children(old), self._children(new)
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

    def tree_of(self, commit: str | None) -> str:
        return self.commit(commit).tree if commit else EMPTY_TREE

    def flatten(self, tree: str) -> Snapshot:
        return self.differing(None, tree)[1]

    def files_of(self, commit: str | None) -> Snapshot:
        return self.flatten(self.tree_of(commit))

    def add(self, kind: str, data: bytes) -> str:
        if (oid := objects.identify(kind, data)) not in self:
            self._pending[oid] = kind, data
            self._pending_bytes += len(data)
            if self._pending_bytes > _PENDING_BYTES:
                self.flush()
        return oid

    def add_tree(self, files: Snapshot) -> str:
        return [self.add("tree", data) for data in objects.build_trees(files)][-1]

    def add_pack(self, pack: bytearray, listing: packs.Listing) -> None:
        stem, known = f"objects/pack/pack-{pack[-20:].hex()}", self._packs
        self._folder.write(f"{stem}.pack", bytes(pack), 0o444)
        self._folder.write(f"{stem}.idx", packs.index_of(pack, listing), 0o444)
        known.append(Pack(self._folder.files, stem))

    def flush(self) -> None:
        pending, self._pending, self._pending_bytes = self._pending, {}, 0
        if len(pending) > _MOST_LOOSE:
            self.add_pack(*packs.build(pending, pending.__getitem__))
            return
        for oid, (kind, data) in pending.items():
            stored = zlib.compress(b"%s %d\0%s" % (kind.encode(), len(data), data), 1)
            self._folder.write(f"objects/{oid[:2]}/{oid[2:]}", stored, 0o444)
            self._loose_beside(oid).add(oid)
