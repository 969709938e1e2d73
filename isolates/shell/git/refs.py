"""Refs, loose and packed, and their logs.

dulwich's containers leave all the storage to a subclass, and its reader of logs fails on an entry
without a message, which git writes.
"""

import re
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from isolates.shell.codec import text
from isolates.shell.git.errors import GitError, fatal
from isolates.shell.git.git_dir import GitDir
from isolates.shell.git.names import in_byte_order, is_ref_name, parents
from isolates.shell.git.object_store import ObjectStore
from isolates.shell.git.objects import ID, ZERO, Id, Person

_LOGGED = re.compile(r"HEAD|refs/stash|refs/(heads|remotes|notes)/.*")
_FULL_NAME = re.compile(r"refs/.+|[A-Z_]*HEAD")
_LOG_LINE = re.compile(rb"^([0-9a-f]{40}) ([0-9a-f]{40}) (.*)", re.M)
SEARCH = (
    "{}",
    "refs/{}",
    "refs/tags/{}",
    "refs/heads/{}",
    "refs/remotes/{}",
    "refs/remotes/{}/HEAD",
)


class LogEntry(NamedTuple):
    old: Id
    new: Id
    rest: bytes  # It has the committer, the date, a tab and the message.

    @property
    def message(self) -> str:
        return text(self.rest).partition("\t")[2]


def _is_valid(name: str) -> bool:
    return is_ref_name(name) and bool(_FULL_NAME.fullmatch(name))


class Refs:
    def __init__(self, git_dir: GitDir, objects: ObjectStore, who: Callable[[], Person]) -> None:
        self._git_dir, self._objects, self._committer = git_dir, objects, who
        self._loose: dict[str, str] = {}

    @cached_property
    def _packed(self) -> dict[str, str]:
        lines = self._git_dir.text("packed-refs").split("\n")
        return {line[41:]: line[:40] for line in lines if ID.match(line)}

    def _raw(self, name: str) -> str:
        if name not in self._loose:
            self._loose[name] = self._git_dir.text(name).strip() if _is_valid(name) else ""
        return self._loose[name] or self._packed.get(name, "")

    def follow(self, name: str) -> str:
        """Returns the name at the end of any symbolic refs."""
        for _ in range(5):
            if not (value := self._raw(name)).startswith("ref:"):
                break
            name = value[4:].strip()
        return name

    def get(self, name: str) -> Id | None:
        found = ID.match(self._raw(self.follow(name)))
        return Id(found[0].encode()) if found else None

    def expand(self, short: str) -> str | None:
        return next((name for rule in SEARCH if self.get(name := rule.format(short))), None)

    def below(self, prefix: str = "refs") -> dict[str, Id]:
        packed = (name for name in self._packed if name.startswith(f"{prefix}/"))
        names = in_byte_order({*packed, *self._git_dir.below(prefix)})
        return {name: oid for name in names if (oid := self.get(name))}

    def _write(self, name: str, value: str) -> None:
        if not _is_valid(name):
            raise fatal(f"refusing to update ref with bad name '{name}'")
        if self._git_dir.files.try_stat(f"{name}.lock"):
            raise fatal(f"Unable to create '{self._git_dir.path}/{name}.lock': File exists.")
        if not self._raw(name):
            for other in (*filter(self._raw, parents(name)), *self.below(name)):
                raise fatal(f"cannot lock ref '{name}': '{other}' exists; cannot create '{name}'")
            if self._git_dir.files.is_dir(name, follow=False):
                self._git_dir.files.call("rmdir", name, True)
        self._objects.flush()
        self._git_dir.write(name, value + "\n")
        self._loose[name] = value

    def set(self, name: str, oid: Id, why: str = "", *, detach: bool = False) -> None:
        old, target = self.get(name), name if detach else self.follow(name)
        is_changed = self._raw(target) != oid.decode()
        self._write(target, oid.decode())
        if is_changed:
            self.record(target, old, oid, why)
        if target != "HEAD" and self.follow("HEAD") == target:
            self.record("HEAD", old, oid, why)

    def point(self, name: str, target: str, why: str = "") -> None:
        old = self.get(name)
        self._write(name, f"ref: {target}")
        if why and (new := self.get(target)):
            self.record(name, old, new, why)

    def pack(self, refs: dict[str, Id]) -> None:
        """Writes the many refs of a clone as one file."""
        self._packed |= {name: oid.decode() for name, oid in refs.items()}
        lines = (f"{self._packed[name]} {name}\n" for name in in_byte_order(self._packed))
        self._git_dir.write("packed-refs", "# pack-refs with: sorted \n" + "".join(lines))

    def delete(self, name: str) -> None:
        if not _is_valid(name):
            raise fatal(f"refusing to update ref with bad name '{name}'")
        if self._packed.pop(name, None):
            self.pack({})
        self._git_dir.remove(name, f"logs/{name}")
        self._git_dir.prune(name, 2)
        self._git_dir.prune(f"logs/{name}", 3)
        self._loose[name] = ""

    def rename(self, old: str, new: str) -> None:
        """The log moves too. The old name goes first: it may be a directory of the new one."""
        value, log = self._raw(old), self.log(old)
        self.delete(old)
        try:
            self._write(new, value)
        except GitError:
            self._write(old, value)
            self.replace_log(old, log)
            raise
        self.replace_log(new, log)

    def record(self, name: str, old: Id | None, new: Id, why: str) -> None:
        if _LOGGED.fullmatch(name):
            reason = why and "\t" + " ".join(why.split())
            line = f"{text(old or ZERO)} {text(new)} {self._committer()}{reason}\n"
            self._git_dir.append(f"logs/{name}", line)

    def log(self, name: str) -> list[LogEntry]:
        """Returns the newest entry first."""
        data = self._git_dir.read(f"logs/{name}") if _is_valid(name) else None
        return [*map(LogEntry._make, _LOG_LINE.findall(data or b""))][::-1]

    def replace_log(self, name: str, entries: list[LogEntry]) -> None:
        self._git_dir.write(f"logs/{name}", b"".join(b" ".join(e) + b"\n" for e in entries[::-1]))
