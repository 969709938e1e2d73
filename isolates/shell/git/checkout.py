"""Bringing the index and the work tree from one set of files to another."""

from isolates.shell.git import changes
from isolates.shell.git.errors import GitError
from isolates.shell.git.merging import Merge
from isolates.shell.git.names import displaced, in_byte_order, parents
from isolates.shell.git.objects import FileMap, Item
from isolates.shell.git.pathspec import Pathspec
from isolates.shell.git.repository import Repository


def in_the_way(repo: Repository, new_paths: list[str]) -> list[str]:
    """Returns the untracked files that would be lost. Ignored ones do not count."""
    work, found = repo.work, set()
    for path in new_paths:
        if work.is_dir(path):
            found.update(work.others(Pathspec([f":(literal){path}"], repo.top))[0])
        for step in (path, *parents(path)):
            is_file = work.inode(step) and not work.is_dir(step)
            if is_file and step not in repo.index and not work.ignores.covers(step):
                found.add(step)
    return in_byte_order(found)


def switch(repo: Repository, old: FileMap, new: FileMap, action: str, status: int = 1) -> None:
    """Keeps local changes, or changes nothing if it cannot."""
    index = repo.index
    found = changes.compare(old, new)
    wanted = {c.path: c.new for c in found if index.files.get(c.path) != c.new}
    dropped = [c.path for c in found if not (c.new or c.path in index or repo.work.is_dir(c.path))]
    now = repo.work.scan([path for path in wanted if path in index], overlooks=False)
    replaced = [path for path, item in wanted.items() if item and path in index and path not in now]
    dirty = [
        path
        for path in wanted
        if (staged := index.files.get(path)) != old.get(path) or now.get(path, staged) != staged
    ]
    added = [path for path, item in wanted.items() if item and path not in index]
    dirty += displaced((path for path in index.paths if path not in wanted), set(added))
    doing = "switch branches" if action == "checkout" else action

    def refuse(paths: list[str], what: str, advice: str) -> GitError:
        listed = "".join(f"\t{path}\n" for path in paths)
        message = f"error: {what} would be overwritten by {action}:\n{listed}"
        return GitError(f"{message}Please {advice} before you {doing}.\nAborting", status)

    if dirty:
        what = "Your local changes to the following files"
        raise refuse(dirty, what, "commit your changes or stash them")
    if lost := in_the_way(repo, added + dropped + replaced):
        raise refuse(lost, "The following untracked working tree files", "move or remove them")
    repo.work.write(wanted)


def force(repo: Repository, new: FileMap, spec: Pathspec | None = None) -> None:
    """Throws local changes away."""
    spec, index = spec or Pathspec(), repo.index
    now = repo.work.scan([path for path in index.files if spec.covers(path)])
    wanted: dict[str, Item | None] = {path: None for path in index.paths if path not in new}
    wanted |= {p: item for p, item in new.items() if not item == now.get(p) == index.files.get(p)}
    repo.work.write(spec.select(wanted))


def apply(repo: Repository, old: FileMap, merge: Merge, status: int) -> None:
    switch(repo, old, merge.files, "merge", status)
    for path, stages in merge.conflicts.items():
        repo.index.set_conflict(path, stages)
