"""Three-way merges of whole trees, with git's conflicts and messages.

A merge changes no file, so a refusal leaves everything as it was.
"""

from dulwich.objects import Blob

from isolates.shell.codec import raw
from isolates.shell.errors import Unsupported
from isolates.shell.git import changes, history
from isolates.shell.git.index import Stages
from isolates.shell.git.names import in_byte_order, parents
from isolates.shell.git.objects import EMPTY_BLOB, FileMap, Id, Item, is_regular
from isolates.shell.git.repository import Repository
from workspaces.store.git_diff import is_binary
from workspaces.store.line_merge import merge_lines


def _lacks(what: str, path: str) -> Unsupported:
    return Unsupported(f"git's merge of {what} ({path})")


def _directories(files: FileMap) -> set[str]:
    return {directory for path in files for directory in parents(path)}


class Merge:
    """`files` is what the work tree should hold, conflict markers included."""

    def __init__(
        self, repo: Repository, labels: tuple[str, str], favour: str = "", depth: int = 0
    ) -> None:
        self._repo, self._labels, self._favour, self._depth = repo, labels, favour, depth
        self.files: FileMap = {}
        self.conflicts: dict[str, Stages] = {}
        self.messages: list[str] = []

    def common_files(self, bases: list[Id]) -> FileMap:
        """Several merge bases are first merged with each other."""
        objects, bases = self._repo.objects, bases[::-1]
        files = objects.files_of(bases[0] if bases else None)
        for done, other in enumerate(bases[1:], 1):
            labels = "Temporary merge branch 1", "Temporary merge branch 2"
            inner = Merge(self._repo, labels, depth=self._depth + 1)
            below = inner.common_files(history.merge_bases(objects, bases[:done], other))
            files = inner.run(below, files, objects.files_of(other)).files
        return files

    def _renames(self, base: FileMap, side: FileMap, other: FileMap) -> dict[str, str]:
        found = [c for c in changes.compare(base, side) if (c.old or side[c.path])[1] != EMPTY_BLOB]
        found = changes.with_renames(found, self._repo.objects.read)
        renames = {change.source: change.path for change in found if change.source}
        moved = {above for source in renames for above in parents(source)}
        if moved and (moved := moved - _directories(side)) and not self._depth:
            for path in other.keys() - base.keys():
                if not moved.isdisjoint(parents(path)):
                    raise _lacks("a new file into a directory that was renamed", path)
        return renames

    def run(self, base: FileMap, ours: FileMap, theirs: FileMap) -> "Merge":
        sides = [dict(base), dict(ours), dict(theirs)]
        renames = self._renames(base, ours, theirs), self._renames(base, theirs, ours)
        origins: dict[str, tuple[str, str]] = {}
        orphans: dict[str, tuple[str, int]] = {}
        for side in (0, 1):
            other = sides[2 - side]
            for source, path in renames[side].items():
                if renames[1 - side].get(source, path) != path:
                    raise _lacks("a file that was renamed in two ways", source)
                if source in renames[1 - side]:
                    sides[0][path] = base[source]
                elif path in other:
                    if other.get(source) != base[source]:
                        raise _lacks("a file that was renamed onto another", path)
                elif source in other:
                    sides[0][path], other[path] = sides[0].pop(source), other.pop(source)
                    origins[path] = (source, path) if side else (path, source)
                else:
                    sides[0][path], orphans[path] = base[source], (source, side)
        for path in in_byte_order({path for files in sides for path in files}):
            stages = [files.get(path) for files in sides]
            if path in orphans:
                source, side = orphans[path]
                renamed = f"{source} renamed to {path} in {self._labels[side]}"
                deleted = f"deleted in {self._labels[1 - side]}"
                self._conflict(path, stages, f"(rename/delete): {renamed}, but {deleted}.")
                if stages[0] == (kept := sides[1 + side][path]):
                    self.files[path] = kept
                    continue
            if item := self._merge(path, stages, origins.get(path)):
                self.files[path] = item
        for path in _directories(self.files) & self.files.keys():
            raise _lacks("a file with a directory", path)
        return self

    def _conflict(self, path: str, stages: Stages, message: str) -> None:
        self.conflicts[path] = stages
        self.messages.append(f"CONFLICT {message}")

    def _merge(self, path: str, stages: Stages, origins: tuple[str, str] | None) -> Item | None:
        base, ours, theirs = stages
        if theirs in (base, ours) or ours == base:
            return theirs if ours == base else ours
        if not (ours and theirs):
            deleter, changer = self._labels[::-1] if ours else self._labels
            cause = f"{path} deleted in {deleter} and modified in {changer}."
            outcome = f"Version {changer} of {path} left in tree."
            self._conflict(path, stages, f"(modify/delete): {cause}  {outcome}")
            return base if self._depth else ours or theirs
        if not (is_regular(ours) and is_regular(theirs)):
            raise _lacks("links, submodules or files of different kinds", path)
        old_mode, old = base or (0, None)
        mode = theirs[0] if ours[0] == old_mode else ours[0]
        is_clean = ours[0] == theirs[0] or old_mode in (ours[0], theirs[0])
        if theirs[1] in (old, ours[1]) or ours[1] == old:
            oid = theirs[1] if ours[1] == old else ours[1]
        else:
            oid, is_settled = self._merge_content(path, (old, ours[1], theirs[1]), origins)
            is_clean &= is_settled
        if not is_clean:
            kind = "content" if base else "add/add"
            self._conflict(path, stages, f"({kind}): Merge conflict in {path}")
        return mode, oid

    def _merge_content(
        self, path: str, ids: tuple[Id | None, ...], origins: tuple[str, str] | None
    ) -> tuple[Id, bool]:
        objects, (left, right) = self._repo.objects, self._labels
        base, ours, theirs = (objects.read(oid) if oid else b"" for oid in ids)
        driver = self._repo.work.attributes(path).get(b"merge")
        if driver == b"union":
            raise _lacks("a file with `merge=union`", path)
        if origins:
            left, right = f"{left}:{origins[0]}", f"{right}:{origins[1]}"
        if driver in (False, b"binary") or any(map(is_binary, (base, ours, theirs))):
            data = base if self._depth else theirs if self._favour == "theirs" else ours
            if not (is_clean := bool(self._favour)):
                self.messages.append(
                    f"warning: Cannot merge binary files: {path} ({left} vs. {right})"
                )
        else:
            width = 7 + 2 * self._depth
            labels = raw(left), raw(right)
            data, is_clean = merge_lines(base, ours, theirs, labels, self._favour, width)
        self.messages.append(f"Auto-merging {path}")
        return objects.add(Blob, data), is_clean
