"""Refs, loose and packed, and their logs."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from isolates.shell.git.database import Database
from isolates.shell.git.errors import GitError, fatal
from isolates.shell.git.folder import Folder
from isolates.shell.git.names import is_ref_name, ordered, parents
from isolates.shell.git.objects import ID, ZERO, Person

_LOGGED = re.compile(r"HEAD|refs/stash|refs/(heads|remotes|notes)/.*")
_PLACED = re.compile(r"refs/.+|[A-Z_]*HEAD")
SEARCH = (
    "{}",
    "refs/{}",
    "refs/tags/{}",
    "refs/heads/{}",
    "refs/remotes/{}",
    "refs/remotes/{}/HEAD",
)


class Logged(NamedTuple):
    old: str
    new: str
    rest: str  # Who, when, a tab and why.

    @property
    def message(self) -> str:
        return self.rest.partition("\t")[2]


def _is_valid(name: str) -> bool:
    return is_ref_name(name) and bool(_PLACED.fullmatch(name))


class Refs:
    def __init__(self, folder: Folder, database: Database, who: Callable[[], Person]) -> None:
        self._folder, self._database, self._who = folder, database, who
        self._loose: dict[str, str] = {}

    @cached_property
    def _packed(self) -> dict[str, str]:
        lines = self._folder.text("packed-refs").split("\n")
        return {line[41:]: line[:40] for line in lines if ID.match(line)}

    def _raw(self, name: str) -> str:
        if name not in self._loose:
            self._loose[name] = self._folder.text(name).strip() if _is_valid(name) else ""
        return self._loose[name] or self._packed.get(name, "")

    def follow(self, name: str) -> str:
        """The name at the end of any symbolic refs."""
        for _ in range(5):
            if not (value := self._raw(name)).startswith("ref:"):
                break
            name = value[4:].strip()
        return name

    def get(self, name: str) -> str | None:
        found = ID.match(self._raw(self.follow(name)))
        return found[0] if found else None

    def expand(self, short: str) -> str | None:
        return next((name for rule in SEARCH if self.get(name := rule.format(short))), None)

    def below(self, prefix: str = "refs") -> dict[str, str]:
        packed = (name for name in self._packed if name.startswith(f"{prefix}/"))
        names = ordered({*packed, *self._folder.below(prefix)})
        return {name: oid for name in names if (oid := self.get(name))}

    def _write(self, name: str, value: str) -> None:
        if not _is_valid(name):
            raise fatal(f"refusing to update ref with bad name '{name}'")
        if self._folder.files.look(f"{name}.lock"):
            raise fatal(f"Unable to create '{self._folder.path}/{name}.lock': File exists.")
        if not self._raw(name):
            for other in (*filter(self._raw, parents(name)), *self.below(name)):
                raise fatal(f"cannot lock ref '{name}': '{other}' exists; cannot create '{name}'")
            if self._folder.files.is_dir(name, follow=False):
                self._folder.files.call("rmdir", name, True)
        self._database.flush()
        self._folder.write(name, value + "\n")
        self._loose[name] = value

    def set(self, name: str, oid: str, why: str = "", *, detach: bool = False) -> None:
        old, target = self.get(name), name if detach else self.follow(name)
        is_changed = self._raw(target) != oid
        self._write(target, oid)
        if is_changed:
            self.record(target, old, oid, why)
        if target != "HEAD" and self.follow("HEAD") == target:
            self.record("HEAD", old, oid, why)

    def point(self, name: str, target: str, why: str = "") -> None:
        old = self.get(name)
        self._write(name, f"ref: {target}")
        if why and (new := self.get(target)):
            self.record(name, old, new, why)

    def pack(self, refs: dict[str, str]) -> None:
        """For the many refs of a clone."""
        self._packed |= refs
        lines = (f"{self._packed[name]} {name}\n" for name in ordered(self._packed))
        self._folder.write("packed-refs", "# pack-refs with: sorted \n" + "".join(lines))

    def delete(self, name: str) -> None:
        if not _is_valid(name):
            raise fatal(f"refusing to update ref with bad name '{name}'")
        if self._packed.pop(name, None):
            self.pack({})
        self._folder.remove(name, f"logs/{name}")
        self._folder.prune(name, 2)
        self._folder.prune(f"logs/{name}", 3)
        self._loose[name] = ""

    def rename(self, old: str, new: str) -> None:
        """With its log. The old name goes first, since it may be a directory of the new one."""
        value, log = self._raw(old), self.log(old)
        self.delete(old)
        try:
            self._write(new, value)
        except GitError:
            self._write(old, value)
            self.replace_log(old, log)
            raise
        self.replace_log(new, log)

    def record(self, name: str, old: str | None, new: str, why: str) -> None:
        if _LOGGED.fullmatch(name):
            reason = why and "\t" + " ".join(why.split())
            self._folder.append(f"logs/{name}", f"{old or ZERO} {new} {self._who()}{reason}\n")

    def log(self, name: str) -> list[Logged]:
        """Newest first."""
        lines = self._folder.text(f"logs/{name}").split("\n") if _is_valid(name) else []
        return [
            Logged(line[:40], line[41:81], line[82:]) for line in lines[::-1] if ID.match(line, 41)
        ]

    def replace_log(self, name: str, entries: list[Logged]) -> None:
        self._folder.write(f"logs/{name}", "".join(" ".join(e) + "\n" for e in entries[::-1]))
