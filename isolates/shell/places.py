"""For the router: where a script stands, and whether the shell has the files that it names."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager

from isolates.shell.errors import Doubt
from isolates.shell.nodes import UNKNOWN
from isolates.shell.process import DEVICES, ENDLESS, STDIN
from isolates.shell.terrain import Terrain
from isolates.shell.usage import Needs

_ROOMY_BYTES = 64 << 20  # bashkit passes 100 MB through the pipes of one script.
_SUMMARISERS = re.compile(r"[ef]?grep|wc|head|tail|\w+sum")
_OF_GIT = re.compile(r"\.git/(?!info/exclude$)|\.(gitattributes|gitmodules|mailmap)$")
_WILD = re.compile(rf"[{UNKNOWN}*?]+|\[[^[\]]*\]+|\{{[^{{}}]*\}}+")


class Places:
    def __init__(self, terrain: Terrain, cwd: str, most_entries: int) -> None:
        self._terrain, self._most_entries = terrain, most_entries
        self._cwd: str | None = cwd  # None once it cannot be known.
        self._previous: str | None = None
        self.uses_files = self.writes = self.has_computed_path = False
        self.uses_git = self.may_steer_git = False

    @contextmanager
    def in_subshell(self) -> Iterator[None]:
        saved = self._cwd, self._previous
        yield
        self._cwd, self._previous = saved

    def lose_track(self) -> None:
        self._cwd = None

    def enter(self, path: str | None) -> None:
        """Without a path, it goes back."""
        self._cwd, self._previous = self._previous if path is None else self._check(path), self._cwd

    def use(self, needs: Needs, name: str = "") -> None:
        for path in needs.paths + needs.changes:
            self._check(path)
        self.writes |= not DEVICES.issuperset(needs.changes)
        self.may_steer_git |= any(_OF_GIT.search(path) for path in needs.changes if name != "rm")
        self.uses_git |= name == "git"
        if needs.repository:
            place = self._check(needs.repository)
            if objection := self._terrain.git_objection(place, needs.uses_network):
                raise Doubt(objection)
        reads_many = False
        for path in needs.reads:
            if path in ENDLESS:
                raise Doubt(f"it reads {path}, which is endless")
            if path not in (*STDIN, *DEVICES):
                reads_many |= self._check(path, is_read=True) is None or needs.walks
        if reads_many and self._terrain.size > _ROOMY_BYTES and not _SUMMARISERS.fullmatch(name):
            raise Doubt("it may read more than the shell has room for")
        if needs.walks and needs.changes and self._terrain.entries > self._most_entries // 2:
            raise Doubt(f"`{name}` may change more files than the shell may")

    def _check(self, path: str, is_read: bool = False) -> str | None:
        """The absolute path, if it is known."""
        if path in DEVICES:
            return None
        self.uses_files = True
        self.has_computed_path |= UNKNOWN in path
        if path.startswith(UNKNOWN) or (self._cwd is None and not path.startswith("/")):
            if ".." in path.split("/"):
                raise Doubt(f"{path[:80]} may be outside /workspace")
            whole = f"/workspace/*{posixpath.normpath(path).lstrip('.')}"
        else:
            whole = posixpath.normpath(posixpath.join(self._cwd or "", path))
        if not f"{whole}/".startswith("/workspace/") or len(whole) > 4096:
            raise Doubt(f"it uses {whole[:80]}, outside /workspace")
        pattern = _WILD.sub("*", whole)
        if objection := self._terrain.objection(pattern, is_read):
            raise Doubt(objection)
        return None if "*" in pattern else whole
