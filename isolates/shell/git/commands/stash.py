"""git stash."""

import re

from isolates.shell.errors import Unsupported
from isolates.shell.git import changes, checkout
from isolates.shell.git.errors import GitError, error
from isolates.shell.git.invocation import Git, subcommand
from isolates.shell.git.names import ordered
from isolates.shell.git.objects import ZERO, Snapshot
from isolates.shell.git.patches import Printer
from isolates.shell.git.pathspec import Pathspec
from isolates.shell.git.state import State, print_long
from isolates.shell.git.treemerge import Merge

_REF = "refs/stash"


def _has_conflicts(git: Git) -> bool:
    git.print(*(f"{path}: needs merge" for path in ordered(git.repo.index.conflicts)))
    return bool(git.repo.index.conflicts)


def _push(git: Git, message: str, spec: Pathspec) -> None:
    repo, index, work = git.repo, git.repo.index, git.repo.work
    if not (head := repo.head):
        raise GitError("You do not have the initial commit yet", 1)
    index.require_unlocked()
    if _has_conflicts(git):
        raise error("the index has unmerged files")
    if index.intended:
        raise error("files from `git add -N` cannot be stashed")
    for pattern in () if "u" in git.args else spec.unmatched(index.files):
        raise error(f"pathspec '{pattern.typed}' did not match any file(s) known to git")
    base, staged = repo.head_files(), dict(index.files)
    paths = {*spec.select(staged), *spec.select(base)}
    now = work.snapshot(paths, store=True)
    others = [path for path in work.others(spec)[0] if path[-1] != "/"] if "u" in git.args else []
    if spec.select(base) == spec.select(staged) == now and not others:
        git.say("No local changes to save")
        return
    branch = repo.branch or "(no branch)"
    place = f"{branch}: {repo.one_line(head)}"
    parents = [head, repo.add_commit(staged, [head], f"index on {place}\n")]
    if "u" in git.args:
        files = work.snapshot(others, store=True)
        parents.append(repo.add_commit(files, [], f"untracked files on {place}\n"))
    message = f"On {branch}: {message}" if message else f"WIP on {place}"
    files = {path: item for path, item in staged.items() if path not in paths} | now
    repo.refs.set(_REF, repo.add_commit(files, parents, message), message)
    git.say(f"Saved working directory and index state {message}")
    if "u" in git.args:
        hollow = (path for path in work.others(spec, empty=True)[0] if path[-1] == "/")
        work.delete([*others, *(path for path in hollow if not work.listing(path[:-1]))])
    checkout.force(repo, base, spec)
    if "k" in git.args:
        checkout.force(repo, staged, spec)
    index.save()
    if not spec:
        repo.refs.set("ORIG_HEAD", head)
        repo.refs.set("HEAD", head, "reset: moving to HEAD")
        repo.end_merge()


def _choose(git: Git, words: list[str]) -> tuple[int, str, str]:
    """The number, name and id of an entry."""
    word, entries = words[0] if words else "0", git.repo.refs.log(_REF)
    if not (found := re.fullmatch(r"([0-9]{1,9})|(?:refs/)?stash@\{([0-9]{1,9})\}", word)):
        raise Unsupported("`git stash` of anything but stash@{N}")
    if not entries:
        raise GitError("No stash entries found.", 1)
    if (number := int(found[1] or found[2])) >= len(entries):
        raise GitError(f"fatal: log for 'stash' only has {len(entries)} entries", 128)
    return number, f"{_REF}@{{{word}}}" if found[1] else word, entries[number].new


def _drop(git: Git, number: int, name: str, oid: str) -> None:
    refs = git.repo.refs
    entries = refs.log(_REF)
    del entries[number]
    if entries:
        olds = [*(entry.new for entry in entries[1:]), ZERO]
        refs.set(_REF, entries[0].new)
        refs.replace_log(_REF, [e._replace(old=old) for e, old in zip(entries, olds, strict=True)])
    else:
        refs.delete(_REF)
    git.say(f"Dropped {name} ({oid})")


def _restore_untracked(git: Git, files: Snapshot) -> bool:
    work = git.repo.work
    present = [path for path in files if work.is_taken(path)]
    work.write({path: item for path, item in files.items() if path not in present}, stage=False)
    for path in present:
        git.warn(f"{path} already exists, no checkout")
    return not present


def _apply(git: Git, oid: str) -> bool:
    repo, index = git.repo, git.repo.index
    if _has_conflicts(git):
        return False
    base, staged, *untracked = map(repo.objects.files_of, repo.objects.commit(oid).parents)
    ours, labels = dict(index.files), ("Updated upstream", "Stashed changes")
    wanted = None
    if "index" in git.args and staged not in (base, ours):
        wanted = Merge(repo, labels).run(base, ours, staged)
        if wanted.conflicts:
            git.warn("error: conflicts in index. Try without --index.")
            return False
    stashed = repo.objects.files_of(oid)
    result = Merge(repo, labels).run(base, ours, stashed)
    try:
        checkout.apply(repo, ours, result, 1)
        git.say(*result.messages, *["Already up to date."] * (base == stashed))
        is_clean = not result.conflicts
    except GitError as problem:
        git.warn(str(problem))
        is_clean = False
    if is_clean:
        files = wanted.files if wanted else index.files | ours
        index.stage_all({path: files.get(path) for path in (*index.files, *files)})
    index.save()
    is_clean &= all(_restore_untracked(git, files) for files in untracked)
    if "q" not in git.args:
        print_long(git, State(repo, Pathspec()))
    return is_clean


@subcommand
async def stash(git: Git) -> int:
    repo, (action, *words) = git.repo, git.args.operands or ["push"]
    if action == "push":
        _push(git, git.args.get("m"), git.pathspec(words + (git.line.paths or [])))
    elif action == "save":
        _push(git, " ".join(words), Pathspec())
    elif action == "list":
        git.print(
            *(f"stash@{{{n}}}: {entry.message}" for n, entry in enumerate(repo.refs.log(_REF)))
        )
    elif action == "clear":
        repo.refs.delete(_REF)
    elif action == "show":
        commit, printer = (
            repo.objects.commit(_choose(git, words)[2]),
            Printer(repo, git.args, "stat"),
        )
        sides = repo.objects.differing(repo.objects.tree_of(commit.parents[0]), commit.tree)
        git.process.write(printer.render(printer.select(changes.compare(*sides))))
    else:
        entry = _choose(git, words)
        if action != "drop" and not _apply(git, entry[2]):
            git.print(*["The stash entry is kept in case you need it again."] * (action == "pop"))
            return 1
        if action != "apply":
            _drop(git, *entry)
    return 0
