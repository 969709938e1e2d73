"""What it takes to make one tree like another."""

from collections.abc import Callable
from dataclasses import dataclass, field

from deskhand.folders.reports import Meter, Progress, Report, Skip
from deskhand.folders.trees import Item, Tree, Untouched, ancestors, is_directory, parent


@dataclass
class Plan:
    target: Tree
    copies: dict[str, Item] = field(default_factory=dict)  # Parents first, as are removals.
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
    meter = Meter(progress, "comparing", sum(_to_hash(source, target)))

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


def _to_hash(source: Tree, target: Tree) -> list[int]:
    pairs = ((new, target.get(path)) for path, new in source.items() if isinstance(new, Item))
    return [new.size for new, old in pairs if isinstance(old, Item) and _look_alike(new, old)]


def _surplus(source: Tree, target: Tree) -> dict[str, Item]:
    """What the source lacks, and directories where it has something else."""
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
