"""What it takes to make one tree like another, and the report of how that went."""

from collections.abc import Callable
from dataclasses import dataclass, field

from deskhand.folders.trees import Item, Tree, Untouched, ancestors, is_directory, parent

Progress = Callable[[str, int, int], None]  # It takes the stage, the bytes done and the total.


class Meter:
    def __init__(self, progress: Progress | None, stage: str, total: int) -> None:
        self._progress, self._stage, self._total = progress, stage, total
        self.done = 0

    def add(self, size: int) -> None:
        self.done += size
        if self._progress:
            self._progress(self._stage, self.done, self._total)


@dataclass(frozen=True)
class Skip:
    path: str
    reason: str
    is_failure: bool = True  # It is false for what is never copied, such as a socket.


@dataclass
class Report:
    """Paths are relative to the folder. `revision` is the one that a pull read, or the last that
    a push made."""

    revision: int | None = None
    added: list[str] = field(default_factory=list)
    modified: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    unchanged: int = 0
    size: int = 0  # This counts the bytes of the files that were copied.

    @property
    def ok(self) -> bool:
        return not any(skip.is_failure for skip in self.skipped)


@dataclass
class Plan:
    target: Tree
    copies: dict[str, Item] = field(default_factory=dict)  # Parents come first, here and below.
    removals: dict[str, Item] = field(default_factory=dict)
    skipped: list[Skip] = field(default_factory=list)
    unchanged: int = 0

    @property
    def size(self) -> int:
        return sum(item.size for item in self.copies.values())

    def give_up(self, path: str, reason: str, *, is_failure: bool = True) -> None:
        self.copies.pop(path, None)
        self.skipped.append(Skip(path, reason, is_failure))

    def report(self, revision: int | None) -> Report:
        return Report(
            revision,
            added=[path for path in self.copies if path not in self.target],
            modified=[path for path in self.copies if path in self.target],
            deleted=[path for path in self.removals if path not in self.copies],
            skipped=self.skipped,
            unchanged=self.unchanged,
            size=self.size,
        )


def compare(
    source: Tree,
    target: Tree,
    local_hash: Callable[[str, Meter], str | None],
    *,
    delete: bool,
    progress: Progress | None,
) -> Plan:
    plan = Plan(target, removals=_surplus(source, target) if delete else {})
    pairs = ((new, target.get(path)) for path, new in source.items() if isinstance(new, Item))
    to_hash = sum(new.size for new, old in pairs if isinstance(old, Item) and _look_alike(new, old))
    meter = Meter(progress, "comparing", to_hash)

    def has_same_bytes(path: str, remote_hash: str) -> bool:
        return not remote_hash or local_hash(path, meter) == remote_hash

    blocked: set[str] = set()
    for path, new in source.items():
        old = target.get(path)
        if parent(path) in blocked:
            blocked.add(path)
        elif isinstance(new, Untouched):
            if new.reason:
                plan.give_up(path, new.reason, is_failure=new.is_failure)
        elif isinstance(old, Untouched):
            blocked.add(path)
            plan.give_up(path, f"What has its name cannot be replaced. {old.reason}".strip())
        elif is_directory(old) and not is_directory(new) and path not in plan.removals:
            why = "and holds what is left alone" if delete else "which only --delete replaces"
            plan.give_up(path, f"A directory has its name, {why}.")
        elif old and _look_alike(new, old) and has_same_bytes(path, new.hash or old.hash):
            plan.unchanged += 1
        else:
            plan.copies[path] = new
    return plan


def _look_alike(new: Item, old: Item) -> bool:
    return old._replace(mtime=new.mtime, hash=new.hash) == new


def _surplus(source: Tree, target: Tree) -> dict[str, Item]:
    """Returns what the source lacks, and the directories where it has something else."""
    found: dict[str, Item] = {}
    kept: set[str] = set()
    for path, old in target.items():
        new, above = source.get(path), parent(path)
        if isinstance(old, Untouched):
            kept.update(ancestors(path))
        elif above and above not in found and not is_directory(source.get(above)):
            continue  # The source's side was not read, so nothing is known to be missing.
        elif new is None or (isinstance(new, Item) and is_directory(old) and not is_directory(new)):
            found[path] = old
    # A directory that cannot be replaced is not emptied either.
    stuck = {path for path in kept if path in found and path in source}
    return {
        path: item
        for path, item in found.items()
        if path not in kept and stuck.isdisjoint(ancestors(path))
    }
