"""Git's syntax for naming objects and ranges.

dulwich's `objectspec` has no ranges, `^{tree}`, `@{u}` or `@{-1}`.
"""

import re
from typing import NamedTuple

from dulwich.objects import Commit, Tag

from isolates.shell.errors import Unsupported
from isolates.shell.git import history, tracking
from isolates.shell.git.errors import GitError, fatal
from isolates.shell.git.objects import EMPTY_TREE, Id
from isolates.shell.git.pathspec import from_top
from isolates.shell.git.repository import Repository

_STEP = re.compile(r"(.+)(?:\^\{(\w*)\}|([~^])([0-9]{0,9}))", re.S)
_AT = re.compile(r"(.*)@\{(-?[0-9]{1,9}|u|upstream)\}", re.S)


class Range(NamedTuple):
    tips: list[Id]
    stops: list[Id]


def unknown(word: str) -> GitError:
    return fatal(
        f"ambiguous argument '{word}': unknown revision or path not in the working tree.\n"
        "Use '--' to separate paths from revisions, like this:\n"
        "'git <command> [<revision>...] -- [<file>...]'"
    )


class Revisions:
    def __init__(self, repo: Repository, prefix: str) -> None:
        self._repo, self._objects, self._prefix = repo, repo.objects, prefix

    def previous(self, word: str) -> str:
        """Spells out `-` and @{-N}, the branches that were checked out before."""
        if not (found := re.fullmatch(r"-|@\{-([1-9][0-9]{0,8})\}", word)):
            return word
        log = "\n".join(entry.message for entry in self._repo.refs.log("HEAD"))
        names: list[str] = re.findall(r"^checkout: moving from (\S+)", log, re.M)
        number = int(found[1] or 1)
        return names[number - 1] if number <= len(names) else word

    def ref(self, word: str) -> str | None:
        """Returns the whole name, if the word names a ref."""
        word = "HEAD" if word == "@" else self.previous(word)
        if (found := _AT.fullmatch(word)) and found[2].startswith("u"):
            branch = self._repo.branch if found[1] in ("", "HEAD") else found[1]
            if not (name := tracking.upstream(self._repo, branch)):
                raise fatal(f"no upstream configured for branch '{branch}'")
            return name
        return self._repo.refs.expand(word)

    def _peel(self, oid: Id, kind: str) -> Id | None:
        """Follows an object to one of a kind. An empty kind stands for any but a tag."""
        if oid not in self._objects and oid != EMPTY_TREE:
            return None
        if kind in ("object", (found := self._objects[oid]).type_name.decode()):
            return oid
        if isinstance(found, Tag):
            return self._peel(found.object[1], kind)
        if isinstance(found, Commit) and kind == "tree":
            return Id(found.tree)
        return None if kind else oid

    def _file(self, revision: str, path: str) -> Id | None:
        stage = 0
        if not revision and re.match("[0-3]:", path):
            stage, path = int(path[0]), path[2:]
        if path.startswith(("./", "../")):
            path = from_top(self._repo.top, self._prefix, path)
        if revision:
            tree = self.find(revision, "tree")
            item = self._objects.item_at(tree, path) if tree else None
        else:
            index = self._repo.index
            item = dict(index.stages(path)).get(stage) if path in index else None
        return item[1] if item else None

    def _step(self, base: str, kind: str | None, sign: str, count: int) -> Id | None:
        oid = self.find(base, "commit" if kind is None else kind)
        if not (oid and sign and count):
            return oid
        if sign == "^":
            return next(iter(self._objects.commit(oid).parents[count - 1 :]), None)
        while oid and count:
            oid, count = next(iter(self._objects.commit(oid).parents), None), count - 1
        return oid

    def _find(self, word: str) -> Id | None:
        if re.search(r"^:/.|\^[@!-]|\^\{/|@\{(?!(-?[0-9]+|u|upstream)\})", word):
            raise Unsupported(f"git's reading of the revision {word[:60]}")
        if ":" in word:
            return self._file(*word.split(":", 1))
        if found := _STEP.fullmatch(word):
            return self._step(found[1], found[2], found[3], int(found[4] or 1))
        word = self.previous(word)
        if re.fullmatch("[0-9a-fA-F]{40}", word):
            return Id(word.lower().encode())
        if name := self.ref(word):
            return self._repo.refs.get(name)
        if (found := _AT.fullmatch(word)) and found[2].isdigit():
            name = self.ref(found[1]) if found[1] else self._repo.refs.follow("HEAD")
            entries = self._repo.refs.log(name or "")[int(found[2]) :]
            return entries[0].new if entries else None
        if not re.fullmatch("[0-9a-fA-F]{4,39}", word):
            return None
        if len(ids := {*self._objects.iter_prefix(word.lower().encode())}) > 1:
            raise fatal(f"short object ID {word} is ambiguous")
        return next(iter(ids), None)

    def find(self, word: str, kind: str | None = None) -> Id | None:
        oid = self._find(word)
        return self._peel(oid, kind) if oid and kind is not None else oid

    def get(self, word: str, kind: str | None = "commit") -> Id:
        if not (oid := self.find(word, kind)):
            raise unknown(word)
        return oid

    def range(self, word: str) -> Range | None:
        if ":" not in word and (found := re.fullmatch(r"(.*?)(\.\.\.?)(.*)", word)):
            left, right = (self.find(side or "HEAD", "commit") for side in (found[1], found[3]))
            if not (left and right) or word == "..":
                return None
            if found[2] == "..":
                return Range([right], [left])
            return Range([left, right], history.merge_bases(self._objects, [left], right))
        if not (oid := self.find(word.removeprefix("^"))):
            return None
        return Range([], [oid]) if word.startswith("^") else Range([oid], [])
