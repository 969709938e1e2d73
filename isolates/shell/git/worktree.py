"""The checked-out files. Nothing here passes through a symbolic link."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial

from dulwich.objects import Blob

from isolates.shell import codec
from isolates.shell.errors import FileError, Unsupported
from isolates.shell.git import rules
from isolates.shell.git.errors import fatal
from isolates.shell.git.git_dir import GitDir
from isolates.shell.git.index import Index
from isolates.shell.git.names import in_byte_order, is_safe_path, parent, parents
from isolates.shell.git.object_store import ObjectStore
from isolates.shell.git.objects import (
    EXECUTABLE,
    GITLINK,
    LINK,
    REGULAR,
    FileMap,
    Id,
    Item,
    hash_object,
)
from isolates.shell.git.pathspec import Pathspec
from isolates.shell.link import Files, Inode
from workspaces.store.nodes import DIRECTORY, FILE, SYMLINK


def _join(directory: str, name: str) -> str:
    return f"{directory}/{name}" if directory else name


class Worktree:
    def __init__(
        self,
        cwd: str,
        git_dir: GitDir,
        objects: ObjectStore,
        index: Callable[[], Index],
        trusts_modes: bool,
    ) -> None:
        top = parent(git_dir.path)
        self.files, self._cwd = Files(git_dir.files.link, top), cwd.removeprefix(f"{top}/")
        self._git_dir, self._objects, self._read_index = git_dir, objects, index
        self._trusts_modes = trusts_modes
        self._listings: dict[str, dict[str, Inode]] = {}
        self.unstored: dict[Id, str] = {}  # It has a path for each id that was only hashed.

    @cached_property
    def _index(self) -> Index:
        """A diff of two commits asks only for attributes, and need not read it."""
        return self._read_index()

    def _load(self, directories: Iterable[str]) -> None:
        self._listings |= self.files.scan_many([d for d in directories if d not in self._listings])

    def listing(self, directory: str) -> dict[str, Inode]:
        if directory not in self._listings:
            self._load([directory])
        return self._listings[directory]

    def inode(self, path: str) -> Inode | None:
        directory, _, name = path.rpartition("/")
        return self.listing(directory).get(name)

    def is_dir(self, path: str) -> bool:
        return not path or bool((inode := self.inode(path)) and inode[1] == DIRECTORY)

    def is_taken(self, path: str) -> bool:
        """Tells whether writing a file there would remove anything."""
        blocked = (self.inode(above) and not self.is_dir(above) for above in parents(path))
        return bool(self.inode(path)) or any(blocked)

    def _rule_file(self, directory: str, name: str) -> bytes:
        inode = self.listing(directory).get(name)
        return self.files.read(_join(directory, name)) if inode and inode[1] == FILE else b""

    @cached_property
    def ignores(self) -> rules.Ignores:
        return rules.Ignores(self._rule_file, self._git_dir.read("info/exclude") or b"")

    @cached_property
    def attributes(self) -> Callable[[str], rules.Settings]:
        return rules.attributes(self._rule_file, self._git_dir.read("info/attributes") or b"")

    def _staged(self, path: str) -> bytes:
        return self._objects.read(item[1]) if (item := self._index.files.get(path)) else b""

    def contents(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Yields the content of each path as it would be stored."""
        names: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            names[parent(path)].append(path.rpartition("/")[2])
        for directory, group in names.items():
            small = self.files.read_small(directory or ".", group)
            for name, data in zip(group, small, strict=True):
                path, inode = _join(directory, name), self.listing(directory)[name]
                if inode[1] == SYMLINK:
                    yield path, inode[5]
                    continue
                data = self.files.read(path) if data is None else data
                staged = partial(self._staged, path)
                yield path, rules.to_blob(data, self.attributes(path), staged)

    def _mode(self, inode: Inode, staged: Item | None) -> int:
        if inode[1] == SYMLINK:
            return LINK
        if not self._trusts_modes:
            return EXECUTABLE if staged and staged[0] == EXECUTABLE else REGULAR
        return EXECUTABLE if inode[2] & 0o100 else REGULAR

    def scan(
        self, paths: Collection[str], *, store: bool = False, overlooks: bool = True
    ) -> FileMap:
        """Returns what these paths hold now. Those that are gone are left out."""
        self._load({path.rpartition("/")[0] for path in paths})
        index, found, unread = self._index, FileMap(), dict[str, Inode]()
        for path in paths:
            directory, _, name = path.rpartition("/")
            inode, staged = self._listings[directory].get(name), index.files.get(path)
            if staged and overlooks and path in index.overlooked:
                found[path] = staged
            elif inode is None:
                continue
            elif inode[1] == DIRECTORY:
                if staged and staged[0] == GITLINK:
                    if ".git" in self.listing(path):
                        raise Unsupported(f"git's submodules ({path})")
                    found[path] = staged
            elif staged and inode[1] == FILE and index.is_up_to_date(path, inode):
                found[path] = self._mode(inode, staged), staged[1]
            else:
                unread[path] = inode
        for path, data in self.contents(unread):
            oid = self._objects.add(Blob, data) if store else hash_object(Blob, data)
            found[path] = self._mode(unread[path], index.files.get(path)), oid
            self.unstored[oid] = path
            if found[path] == index.files.get(path):
                index.refresh(path, unread[path])
        return found

    def add(self, paths: Collection[str]) -> None:
        """Stages what the paths hold, or that they are gone."""
        found = self.scan(paths, store=True)
        self._index.stage_all({path: found.get(path) for path in paths})
        self._refresh(path for path in found if path not in self._index.overlooked)

    def _refresh(self, paths: Iterable[str]) -> None:
        for path in paths:
            if inode := self.inode(path):
                self._index.refresh(path, inode)

    def is_repository(self, directory: str) -> bool:
        return ".git" in self.listing(directory)

    def others(
        self, spec: Pathspec, *, ignored: bool = False, empty: bool = False
    ) -> tuple[list[str], list[str]]:
        """Returns the untracked files and, with `ignored`, the ignored ones. A repository inside
        this one ends in a slash, as does an empty directory if those are asked for."""
        found: tuple[list[str], list[str]] = [], []
        level, staged = [""], self._index.files
        tracked = self.tracked_directories()
        while level:
            self._load(level)
            directories, level = level, []
            for directory in directories:
                prefix, listing = directory and f"{directory}/", self._listings[directory]
                if directory not in tracked and (".git" in listing or (empty and not listing)):
                    if spec.covers(prefix):
                        found[self.ignores.covers(directory, True)].append(prefix)
                    continue
                for name, inode in listing.items():
                    if name == ".git":
                        continue
                    path = prefix + name
                    if inode[1] != DIRECTORY:
                        if path not in staged and path not in self._index and spec.covers(path):
                            found[self.ignores.covers(path)].append(path)
                    elif (
                        spec.may_reach(path)
                        and staged.get(path, (0,))[0] != GITLINK
                        and (ignored or not self.ignores.covers(path, True))
                    ):
                        level.append(path)
        return in_byte_order(found[0]), in_byte_order(found[1]) if ignored else []

    def tracked_directories(self) -> set[str]:
        nearest = {path.rpartition("/")[0] for path in self._index.paths}
        return {"", *nearest, *(above for path in nearest for above in parents(path))}

    def collapsed(self, paths: list[str], spec: Pathspec, mixed: Iterable[str] = ()) -> list[str]:
        """Names a directory in place of its files, unless it holds tracked or `mixed` ones."""
        if not paths:
            return []
        kept = self.tracked_directories() | {above for path in mixed for above in parents(path)}

        def highest(path: str) -> str:
            above = [d for d in parents(path) if d not in kept and spec.covers(f"{d}/")]
            return f"{above[-1]}/" if above else path

        return in_byte_order({*map(highest, paths)})

    def _make_directory(self, path: str, known: dict[str, bool]) -> None:
        """`known` has the directories that are there, and says which of them are new."""
        if path in known:
            return
        self._make_directory(parent(path), known)
        stat = self.files.try_stat(path, follow=False)
        if stat and not stat.is_dir:
            self.files.call("unlink", path)
        known[path] = not (stat and stat.is_dir)
        if known[path]:
            self.files.call("mkdir", path, 0o755)

    def delete(self, paths: Collection[str], *, prune: bool = True) -> None:
        """A path that ends in a slash is removed with all that it holds."""
        emptied: set[str] = set()
        for path in paths:
            bare = path.removesuffix("/")
            if not is_safe_path(bare) or not self.is_dir(parent(bare)):
                continue
            if self.is_dir(bare):
                if path != bare or not self.listing(bare):
                    self.files.call("rmdir", bare, path != bare)
            elif self.inode(bare):
                self.files.call("unlink", bare)
            emptied.update(parents(bare))
        emptied.discard(self._cwd)
        for directory in sorted(emptied, reverse=True) if prune else ():
            with suppress(FileError):  # It still holds something.
                self.files.call("rmdir", directory, False)
        self.forget()

    def forget(self) -> None:
        self._listings.clear()
        vars(self).pop("attributes", None)

    def _put(self, path: str, item: Item, known: dict[str, bool]) -> None:
        mode, oid = item
        self._make_directory(path if mode == GITLINK else parent(path), known)
        if mode == GITLINK:
            return
        data = self._objects.read(oid)
        if mode != LINK:
            data = rules.to_file(data, self.attributes(path))
        stat = None if known[parent(path)] else self.files.try_stat(path, follow=False)
        if stat and (stat.is_dir or mode == LINK):
            self.files.remove(path, stat, recursive=True)
            for gone in [other for other in known if f"{other}/".startswith(f"{path}/")]:
                del known[gone]
        if mode == LINK:
            self.files.symlink(codec.text(data), path)
        else:
            self.files.replace(path, data, 0o755 if mode == EXECUTABLE else 0o644)

    def write(self, items: dict[str, Item | None], *, stage: bool = True) -> None:
        """Whatever is in the way is overwritten. None removes a path."""
        self._index.require_unlocked()
        present = {path: item for path, item in items.items() if item}
        for path in present:
            if not is_safe_path(path):
                raise fatal(f"invalid path '{path}'")
        self.delete(items.keys() - present.keys())
        known = {"": False}
        for are_rules in (True, False):
            for path in sorted(present):
                if path.endswith(".gitattributes") == are_rules:
                    self._put(path, present[path], known)
            self.forget()
        if stage:
            self._index.stage_all(items)
            self._load({*map(parent, present)})
            self._refresh(present)
