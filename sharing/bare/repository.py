"""A bare repository whose refs are all in one file, so that one rename lands a whole push.

Real git can read it. Every object in it has all that it refers to. The caller holds its lock.
"""

import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from dulwich.object_store import DiskObjectStore, MissingObjectFinder
from dulwich.objects import S_ISGITLINK, Blob, Commit, ObjectID, ShaFile, Tag, Tree
from dulwich.pack import write_pack_from_container
from dulwich.refs import Ref, check_ref_format

from primitives import disk
from primitives.errors import DeskhandError
from sharing.bare import MOST_PACK_FILES

Refs = dict[bytes, ObjectID]
BRANCHES = b"refs/heads/"
_MOST_REFS = 20_000
_REPACKED_BYTES = 256 << 20  # Larger ones are not rewritten just because a branch was.


def _references(obj: ShaFile) -> list[tuple[Any, int]]:
    """Returns the ids that an object refers to, each with the type that it must have."""
    if isinstance(obj, Commit):
        return [(obj.tree, Tree.type_num), *((sha, Commit.type_num) for sha in obj.parents)]
    if isinstance(obj, Tree):
        entries = (one for one in obj.iteritems() if not S_ISGITLINK(one.mode))
        return [(one.sha, (Tree if stat.S_ISDIR(one.mode) else Blob).type_num) for one in entries]
    return [(obj.object[1], obj.object[0].type_num)] if isinstance(obj, Tag) else []


class Repository:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.objects: Any = DiskObjectStore(folder / "objects", fsync_object_files=True)
        lines = (line.split() for line in (folder / "packed-refs").read_bytes().splitlines())
        self.refs: Refs = {name: ObjectID(sha) for sha, name in lines}
        self.head = (folder / "HEAD").read_bytes().split()[1]

    def save(self) -> None:
        """HEAD is written first. Until the refs follow, it is only that of an empty repository."""
        if self.head not in self.refs:
            branches = sorted(name for name in self.refs if name.startswith(BRANCHES))
            self.head = branches[0] if branches else self.head
        listed = b"".join(b"%s %s\n" % (self.refs[name], name) for name in sorted(self.refs))
        scratch = Path(tempfile.gettempdir())  # A kill then leaves nothing in the repository.
        for name, content in {"HEAD": b"ref: %s\n" % self.head, "packed-refs": listed}.items():
            disk.replace(self.folder / name, content, synced=True, scratch=scratch)
        disk.sync(self.folder)

    def ref_problem(self, refs: Refs, name: bytes, sha: bytes) -> str | None:
        """Says why a ref cannot be set beside the others, if it cannot."""
        if not name.startswith(b"refs/") or not check_ref_format(Ref(name)):
            return "it is not the name of a ref"
        if sha not in self.objects:
            return "its objects were not sent"
        if name.startswith(BRANCHES) and not isinstance(self.objects[sha], Commit):
            return "a branch must be a commit"
        if name not in refs and len(refs) >= _MOST_REFS:
            return f"a repository may have {_MOST_REFS} refs"
        return None

    def peel(self, sha: bytes, tags: set[bytes] | None = None) -> ShaFile:
        """Returns what the id leads to. The tags on the way are added to `tags`."""
        found: ShaFile = self.objects[sha]
        while isinstance(found, Tag):
            if tags is not None:
                tags.add(found.id)
            found = self.objects[found.object[1]]
        return found

    def history(self, tips: Iterable[bytes], goes_on: Callable[[bytes], bool]) -> Iterator[Any]:
        """Yields each commit once."""
        todo = list(seen := set(tips))
        while todo:
            yield (commit := self.objects[todo.pop()])
            fresh = {*commit.parents} - seen if goes_on(commit.id) else set()
            seen |= fresh
            todo += fresh

    def missing(self, haves: Iterable[Any], wants: Iterable[Any], shallow: set[Any]) -> set[bytes]:
        """Returns the objects that the wants lead to, less those that the haves bring."""
        return {sha for sha, _ in MissingObjectFinder(self.objects, haves, wants, shallow=shallow)}

    def write_pack(self, write: Callable[[bytes], Any], ids: Iterable[Any]) -> None:
        listed = [(sha, None) for sha in ids]
        write_pack_from_container(write, self.objects, listed, self.objects.object_format)

    def add_pack(self, pack: IO[bytes], room: int, *, is_whole: bool = True) -> None:
        """Nothing of it is kept unless all of it is sound, and fits."""
        with tempfile.TemporaryDirectory() as scratch:
            quarantine: Any = DiskObjectStore.init(scratch)
            quarantine.fsync_object_files = True
            quarantine.alternates.append(self.objects)
            arrived = quarantine.add_thin_pack(pack.read, None)
            if is_whole:
                self._check(arrived)
            files = sorted(Path(scratch, "pack").iterdir(), reverse=True)  # The index is last.
            if sum(path.stat().st_size for path in files) > room:
                raise DeskhandError("EDQUOT", "It does not fit.")
            for path in files if len(arrived) else ():
                shutil.move(path, self.folder / "objects" / "pack" / path.name)
            quarantine.close()
        disk.sync(self.folder / "objects" / "pack")

    def _check(self, arrived: Any) -> None:
        types, wanted = {}, set()
        for obj in arrived.iterobjects():
            types[obj.id] = obj.type_num
            wanted.update(_references(obj))
        for sha, kind in wanted:
            if sha not in types and sha not in self.objects:
                message = "It refers to objects that were not sent, as from a shallow clone."
                raise DeskhandError("EINVAL", message)
            # A file that is here already is not unpacked just for this.
            is_taken_on_trust = sha not in types and kind == Blob.type_num
            if not is_taken_on_trust and (types.get(sha) or self.objects[sha].type_num) != kind:
                raise DeskhandError("EINVAL", f"The object {sha.decode()} is of the wrong type.")

    def _drops(self, old: bytes, new: bytes) -> bool:
        """Tells whether moving a ref may leave objects that nothing leads to."""
        if not old.strip(b"0"):
            return False
        if new not in self.objects or not isinstance(self.objects[new], Commit):
            return True
        return not any(one.id == old for one in self.history([new], lambda _: True))

    def repack(self, moves: list[list[str]], is_partial: bool) -> None:
        """Puts all that the refs lead to into one pack, and drops the rest, if that is due."""
        has_garbage = is_partial or any(self._drops(a.encode(), b.encode()) for a, b in moves)
        old = sorted((self.folder / "objects" / "pack").iterdir())
        is_small = sum(path.stat().st_size for path in old) <= _REPACKED_BYTES
        if len(old) <= MOST_PACK_FILES and not (has_garbage and is_small):
            return
        wanted = self.missing([], self.refs.values(), set())
        with tempfile.TemporaryFile() as pack:
            self.write_pack(pack.write, wanted)
            pack.seek(0)
            kept = b"pack-" + self.objects.add_thin_pack(pack.read, None).name() if wanted else b""
        disk.sync(self.folder / "objects" / "pack")
        for path in old:
            if path.stem != kept.decode():
                path.unlink()
