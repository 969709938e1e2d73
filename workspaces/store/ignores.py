"""Which paths of a tree git would ignore. It also reads `.gitignore` outside any repository."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import re2

from primitives import paths
from workspaces.store import git_index
from workspaces.store.nodes import FILE, Node
from workspaces.store.tree import Tree

_RULES_BYTES = 256 << 10  # A larger file ignores nothing, so that more is shown and never less.
_INDEX_BYTES = 64 << 20
_DEEPEST_RULES = 64


def fold_stars(pattern: bytes) -> bytes:
    """Unlike dulwich, git reads `***` as `**`."""
    return re.sub(rb"(?<!\\)\*{3,}", b"**", pattern)


def rule_lines(data: bytes) -> io.BytesIO:
    """Unlike dulwich, git skips a byte order mark."""
    return io.BytesIO(fold_stars(data.removeprefix(b"\xef\xbb\xbf")))


def patterns(data: bytes) -> Iterator[Any]:
    from dulwich import ignore, wildmatch  # computerd imports the store, and needs none of this.

    for line in ignore.read_ignore_patterns(rule_lines(data)):
        with suppress(wildmatch.MalformedPattern):
            yield ignore.Pattern(line)


class _Rules:
    """It matches with RE2, since Python's own engine would let a short pattern run for ever."""

    def __init__(self, data: bytes) -> None:
        options = re2.Options()
        options.log_errors, options.encoding = False, re2.Options.Encoding.LATIN1
        self._set, self._patterns = re2.Set.MatchSet(options), []
        for pattern in patterns(data):
            if not pattern.is_empty:
                with suppress(re2.error):  # dulwich spells a pattern that can match nothing so.
                    self._set.Add(pattern._name_re.pattern.removesuffix(rb"\Z") + rb"\z")
                    self._patterns.append(pattern)
        try:
            self._set.Compile()
        except re2.error:
            self._patterns = []

    def verdict(self, path: bytes, is_dir: bool) -> bool | None:
        for number in sorted(self._set.Match(path) or (), reverse=True) if self._patterns else ():
            if is_dir or not self._patterns[number].is_directory_only:
                return bool(self._patterns[number].is_exclude)
        return None


_compiled = lru_cache(32)(_Rules)


class _Directory(NamedTuple):
    node: Node | None
    ignored_at: bytes | None
    rules: tuple[tuple[bytes, _Rules], ...]  # Each has its directory, and the deepest comes first.
    work_tree: bytes | None


class Ignores:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._directories: dict[bytes, _Directory] = {}
        self._tracked: dict[bytes, set[bytes]] = {}

    def ignored_at(self, path: bytes, is_dir: bool) -> bytes | None:
        """Returns the topmost ignored path at or above this one. As in git, nothing that the index
        has is ignored. A .git is ignored only with its directory."""
        if repository := git_index.repository_of(path):
            return self._directory(paths.split(repository)[0]).ignored_at
        if not path:
            return None
        above = self._directory(paths.split(path)[0])
        found = self._matched(above, path, is_dir)
        return None if found is None or self._is_tracked(above.work_tree, path) else found

    @staticmethod
    def _matched(above: _Directory, path: bytes, is_dir: bool) -> bytes | None:
        if above.ignored_at is not None:
            return above.ignored_at
        verdicts = (rules.verdict(paths.relative(path, top), is_dir) for top, rules in above.rules)
        return path if next((one for one in verdicts if one is not None), False) else None

    def _directory(self, path: bytes) -> _Directory:
        if path not in self._directories:
            for step in (b"", *reversed([path, *paths.ancestors(path)])):
                if step not in self._directories:
                    self._directories[step] = self._enter(step)
        return self._directories[path]

    def _enter(self, path: bytes) -> _Directory:
        here = _Directory(self._tree.get(b""), None, (), None)
        if path:
            above, name = paths.split(path)
            here = self._directories[above]
            node = self._child(here.node, name)
            here = here._replace(node=node, ignored_at=self._matched(here, path, True))
        if here.ignored_at is not None:
            return here
        texts = [self._read(self._child(here.node, b".gitignore"), _RULES_BYTES)]
        if git := self._child(here.node, b".git"):  # The rules above are another repository's.
            here = here._replace(rules=(), work_tree=path)
            texts.append(
                self._read(self._child(self._child(git, b"info"), b"exclude"), _RULES_BYTES)
            )
        own = tuple((path, _compiled(text)) for text in texts if text)
        return here._replace(rules=(own + here.rules)[:_DEEPEST_RULES])

    def _child(self, directory: Node | None, name: bytes) -> Node | None:
        return self._tree.child(directory.ino, name) if directory and directory.is_dir else None

    def _read(self, node: Node | None, most_bytes: int) -> bytes:
        is_fit = node and node.kind == FILE and node.size <= most_bytes
        return b"".join(self._tree.read(node)) if node and is_fit else b""

    def _is_tracked(self, work_tree: bytes | None, path: bytes) -> bool:
        if work_tree is None:
            return False
        if work_tree not in self._tracked:
            tracked = self._tracked[work_tree] = set()
            index = self._read(self._tree.get(paths.join(work_tree, b".git/index")), _INDEX_BYTES)
            with suppress(ValueError, git_index.RequiredExtension):
                for name, _, _ in git_index.read_entries(index):
                    while (
                        name and name not in tracked and len(name) <= self._tree.limits.path_bytes
                    ):
                        tracked.add(name)
                        name = paths.split(name)[0]
        return paths.relative(path, work_tree) in self._tracked[work_tree]
