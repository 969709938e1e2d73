"""Bringing the index and the work tree from one set of files to another."""

from isolates.shell.git import changes
from isolates.shell.git.errors import GitError
from isolates.shell.git.names import displaced, ordered, parents
from isolates.shell.git.objects import Item, Snapshot
from isolates.shell.git.pathspec import Pathspec
from isolates.shell.git.repository import Repository
from isolates.shell.git.treemerge import Merge


def in_the_way(repo: Repository, new_paths: list[str]) -> list[str]:
    """Untracked files that would be lost. Ignored ones may be."""
    work, found = repo.work, set()
    for path in new_paths:
        if work.is_dir(path):
            found.update(work.others(Pathspec([f":(literal){path}"], repo.top))[0])
        for place in (path, *parents(path)):
            is_file = work.look(place) and not work.is_dir(place)
            if is_file and place not in repo.index and not work.ignores.covers(place):
                found.add(place)
    return ordered(found)


def carry(repo: Repository, old: Snapshot, new: Snapshot, action: str, status: int = 1) -> None:
    """Keeps local changes, or changes nothing if it cannot."""
    index = repo.index
    found = changes.compare(old, new)
    wanted = {c.path: c.new for c in found if index.files.get(c.path) != c.new}
    dropped = [c.path for c in found if not (c.new or c.path in index or repo.work.is_dir(c.path))]
    now = repo.work.snapshot([path for path in wanted if path in index], heeds_pins=False)
    replaced = [path for path, item in wanted.items() if item and path in index and path not in now]
    dirty = [
        path
        for path in wanted
        if (staged := index.files.get(path)) != old.get(path) or now.get(path, staged) != staged
    ]
    added = [path for path, item in wanted.items() if item and path not in index]
    dirty += displaced((path for path in index.paths if path not in wanted), set(added))
    doing = "switch branches" if action == "checkout" else action
    for paths, what, advice in (
        (dirty, "Your local changes to the following files", "commit your changes or stash them"),
        (
            in_the_way(repo, added + dropped + replaced),
            "The following untracked working tree files",
            "move or remove them",
        ),
    ):
        if paths:
            listed = "".join(f"\t{path}\n" for path in paths)
            message = f"error: {what} would be overwritten by {action}:\n{listed}"
            raise GitError(f"{message}Please {advice} before you {doing}.\nAborting", status)
    repo.work.write(wanted)


def force(repo: Repository, new: Snapshot, spec: Pathspec | None = None) -> None:
    """Throws local changes away."""
    spec, index = spec or Pathspec(), repo.index
    now = repo.work.snapshot([path for path in index.files if spec.covers(path)])
    wanted: dict[str, Item | None] = {path: None for path in index.paths if path not in new}
    wanted |= {p: item for p, item in new.items() if not item == now.get(p) == index.files.get(p)}
    repo.work.write(spec.select(wanted))


def apply(repo: Repository, old: Snapshot, merge: Merge, status: int) -> None:
    carry(repo, old, merge.files, "merge", status)
    for path, stages in merge.conflicts.items():
        repo.index.set_conflict(path, stages)
