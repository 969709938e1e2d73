"""A bare repository whose refs are all in one file, so that a push lands whole or not at all.

Every object in it has all that it refers to. The caller holds its lock.
"""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from dulwich.object_store import DiskObjectStore
from dulwich.objects import S_ISGITLINK, Blob, Commit, ShaFile, Tag, Tree
from dulwich.pack import write_pack_from_container

from primitives.errors import DeskhandError
from workspaces.store.store import sync_folder

Refs = dict[bytes, bytes]
BRANCHES = b"refs/heads/"
_MOST_PACKS = 40
_REPACKED_BYTES = 256 << 20  # Larger ones are not rewritten just because a branch was.


def _referred(thing: ShaFile) -> list[tuple[Any, int]]:
    """With the type that each must have."""
    if isinstance(thing, Commit):
        return [(thing.tree, Tree.type_num), *((sha, Commit.type_num) for sha in thing.parents)]
    if isinstance(thing, Tree):
        entries = (one for one in thing.iteritems() if not S_ISGITLINK(one.mode))
        return [(one.sha, (Tree if stat.S_ISDIR(one.mode) else Blob).type_num) for one in entries]
    return [(thing.object[1], thing.object[0].type_num)] if isinstance(thing, Tag) else []


class Repository:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.objects: Any = DiskObjectStore(folder / "objects", fsync_object_files=True)
        lines = (line.split() for line in (folder / "packed-refs").read_bytes().splitlines())
        self.refs: Refs = {name: sha for sha, name in lines}
        self.head = (folder / "HEAD").read_bytes().split()[1]

    def save(self) -> None:
        """HEAD first: until the refs follow, it is only that of an empty repository."""
        if self.head not in self.refs:
            branches = sorted(name for name in self.refs if name.startswith(BRANCHES))
            self.head = branches[0] if branches else self.head
        listed = b"".join(b"%s %s\n" % (self.refs[name], name) for name in sorted(self.refs))
        for name, content in {"HEAD": b"ref: %s\n" % self.head, "packed-refs": listed}.items():
            with tempfile.NamedTemporaryFile(delete=False) as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            os.replace(file.name, self.folder / name)
        sync_folder(self.folder)

    def peel(self, sha: bytes, tags: set[bytes] | None = None) -> ShaFile:
        """What it leads to. The tags on the way are added to `tags`."""
        thing: ShaFile = self.objects[sha]
        while isinstance(thing, Tag):
            if tags is not None:
                tags.add(thing.id)
            thing = self.objects[thing.object[1]]
        return thing

    def history(self, tips: Iterable[bytes], goes_on: Callable[[bytes], bool]) -> Iterator[Any]:
        """Commits, each once."""
        todo = list(seen := set(tips))
        while todo:
            yield (commit := self.objects[todo.pop()])
            fresh = {*commit.parents} - seen if goes_on(commit.id) else set()
            seen |= fresh
            todo += fresh

    def contents(self, tops: Iterable[bytes], seen: set[bytes]) -> Iterator[bytes]:
        """Trees and files that are not yet in `seen`. No file is read."""
        todo = [(sha, True) for sha in tops]
        while todo:
            sha, may_be_tree = todo.pop()
            if sha not in seen:
                seen.add(sha)
                yield sha
                if may_be_tree and isinstance(tree := self.objects[sha], Tree):
                    entries = (one for one in tree.iteritems() if not S_ISGITLINK(one.mode))
                    todo += [(one.sha, stat.S_ISDIR(one.mode)) for one in entries]

    def write_pack(self, write: Callable[[bytes], Any], ids: Iterable[Any]) -> None:
        listed = [(sha, None) for sha in ids]
        write_pack_from_container(write, self.objects, listed, self.objects.object_format)

    def take(self, pack: IO[bytes], room: int, *, is_whole: bool = True) -> None:
        """Nothing of it is kept unless all of it is sound, and fits."""
        with tempfile.TemporaryDirectory() as scratch:
            apart: Any = DiskObjectStore.init(scratch)
            apart.fsync_object_files = True
            apart.alternates.append(self.objects)
            arrived = apart.add_thin_pack(pack.read, None)
            if is_whole:
                self._check(arrived)
            files = sorted(Path(scratch, "pack").iterdir(), reverse=True)  # The index last.
            if sum(path.stat().st_size for path in files) > room:
                raise DeskhandError("EDQUOT", "It does not fit.")
            for path in files if len(arrived) else ():
                shutil.move(path, self.folder / "objects" / "pack" / path.name)
            apart.close()
        sync_folder(self.folder / "objects" / "pack")

    def _check(self, arrived: Any) -> None:
        types, wanted = {}, set()
        for thing in arrived.iterobjects():
            types[thing.id] = thing.type_num
            wanted.update(_referred(thing))
        for sha, kind in wanted:
            if sha not in types and sha not in self.objects:
                message = "It refers to objects that were not sent, as from a shallow clone."
                raise DeskhandError("EINVAL", message)
            # A file that is here already is not unpacked just for this.
            is_taken_on_trust = sha not in types and kind == Blob.type_num
            if not is_taken_on_trust and (types.get(sha) or self.objects[sha].type_num) != kind:
                raise DeskhandError("EINVAL", f"The object {sha.decode()} is of the wrong type.")

    def _drops(self, old: bytes, new: bytes) -> bool:
        if (
            not old.strip(b"0")
            or new not in self.objects
            or not isinstance(self.objects[new], Commit)
        ):
            return bool(old.strip(b"0"))
        return not any(one.id == old for one in self.history([new], lambda _: True))

    def tidy(self, moves: list[list[str]], is_partial: bool) -> None:
        """Puts all that the refs lead to into one pack, and drops the rest, if that is due."""
        has_garbage = is_partial or any(self._drops(a.encode(), b.encode()) for a, b in moves)
        old = sorted((self.folder / "objects" / "pack").iterdir())
        is_small = sum(path.stat().st_size for path in old) <= _REPACKED_BYTES
        if len(old) <= 2 * _MOST_PACKS and not (has_garbage and is_small):
            return
        wanted: set[bytes] = set()
        tips = [self.peel(sha, wanted) for sha in self.refs.values()]
        commits = [tip.id for tip in tips if isinstance(tip, Commit)]
        tops = [tip.id for tip in tips if not isinstance(tip, Commit)]
        for commit in self.history(commits, lambda _: True):
            wanted.add(commit.id)
            tops.append(commit.tree)
        wanted |= {*self.contents(tops, set())}
        with tempfile.TemporaryFile() as pack:
            self.write_pack(pack.write, wanted)
            pack.seek(0)
            kept = b"pack-" + self.objects.add_thin_pack(pack.read, None).name() if wanted else b""
        sync_folder(self.folder / "objects" / "pack")
        for path in old:
            if path.stem != kept.decode():
                path.unlink()
