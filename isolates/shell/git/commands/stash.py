"""git stash."""

import re

from isolates.shell.errors import Unsupported
from isolates.shell.git import checkout
from isolates.shell.git.commands.status import Status, print_long
from isolates.shell.git.errors import GitError, error
from isolates.shell.git.invocation import Git, subcommand
from isolates.shell.git.merging import Merge
from isolates.shell.git.names import in_byte_order
from isolates.shell.git.objects import ZERO, FileMap, Id
from isolates.shell.git.patches import Printer
from isolates.shell.git.pathspec import Pathspec

_REF = "refs/stash"
_OPTIONS_BY_ACTION = {
    "push": "m u k q",
    "save": "u k q",
    "list": "",
    "show": "p stat name-only name-status",
    "pop": "q index",
    "apply": "q index",
    "drop": "q",
    "clear": "",
}


def _has_conflicts(git: Git) -> bool:
    git.print(*(f"{path}: needs merge" for path in in_byte_order(git.repo.index.conflicts)))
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
    if "u" not in git.args:
        spec.require_matches(index.files)
    base, staged = repo.head_files(), dict(index.files)
    paths = {*spec.select(staged), *spec.select(base)}
    now = work.scan(paths, store=True)
    others = [path for path in work.others(spec)[0] if path[-1] != "/"] if "u" in git.args else []
    if spec.select(base) == spec.select(staged) == now and not others:
        git.say("No local changes to save")
        return
    branch = repo.branch or "(no branch)"
    where = f"{branch}: {repo.one_line(head)}"
    parents = [head, repo.add_commit(staged, [head], f"index on {where}\n")]
    if "u" in git.args:
        files = work.scan(others, store=True)
        parents.append(repo.add_commit(files, [], f"untracked files on {where}\n"))
    message = f"On {branch}: {message}" if message else f"WIP on {where}"
    files = {path: item for path, item in staged.items() if path not in paths} | now
    repo.refs.set(_REF, repo.add_commit(files, parents, message), message)
    git.say(f"Saved working directory and index state {message}")
    if "u" in git.args:
        empty = (path for path in work.others(spec, empty=True)[0] if path[-1] == "/")
        work.delete([*others, *(path for path in empty if not work.listing(path[:-1]))])
    checkout.force(repo, base, spec)
    if "k" in git.args:
        checkout.force(repo, staged, spec)
    index.save()
    if not spec:
        repo.refs.set("ORIG_HEAD", head)
        repo.refs.set("HEAD", head, "reset: moving to HEAD")
        repo.end_merge()


def _choose(git: Git, words: list[str]) -> tuple[int, str, Id]:
    """Returns the number, name and id of an entry."""
    word, entries = words[0] if words else "0", git.repo.refs.log(_REF)
    if not (found := re.fullmatch(r"([0-9]{1,9})|(?:refs/)?stash@\{([0-9]{1,9})\}", word)):
        raise Unsupported("`git stash` of anything but stash@{N}")
    if not entries:
        raise GitError("No stash entries found.", 1)
    if (number := int(found[1] or found[2])) >= len(entries):
        raise GitError(f"fatal: log for 'stash' only has {len(entries)} entries", 128)
    return number, f"{_REF}@{{{word}}}" if found[1] else word, entries[number].new


def _drop(git: Git, number: int, name: str, oid: Id) -> None:
    refs = git.repo.refs
    entries = refs.log(_REF)
    del entries[number]
    if entries:
        olds = [*(entry.new for entry in entries[1:]), ZERO]
        refs.set(_REF, entries[0].new)
        refs.replace_log(_REF, [e._replace(old=old) for e, old in zip(entries, olds, strict=True)])
    else:
        refs.delete(_REF)
    git.say(f"Dropped {name} ({oid.decode()})")


def _restore_untracked(git: Git, files: FileMap) -> bool:
    work = git.repo.work
    present = [path for path in files if work.is_taken(path)]
    work.write({path: item for path, item in files.items() if path not in present}, stage=False)
    for path in present:
        git.warn(f"{path} already exists, no checkout")
    return not present


def _apply(git: Git, oid: Id) -> bool:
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
        print_long(git, Status(repo, Pathspec()))
    return is_clean


@subcommand(
    "m|message= u|include-untracked k|keep-index q|quiet index p|patch stat name-only name-status"
)
async def stash(git: Git) -> int:
    repo, (action, *words) = git.repo, git.args.operands or ["push"]
    if action not in _OPTIONS_BY_ACTION:
        raise git.args.lacks(action)
    for option, _ in git.args.given:
        if option not in _OPTIONS_BY_ACTION[action].split():
            raise git.args.lacks(f"{action} {'-' * min(len(option), 2)}{option}")
    if action == "push":
        _push(git, git.args.get("m"), git.pathspec(words + (git.paths or [])))
    elif action == "save":
        _push(git, " ".join(words), Pathspec())
    elif action == "list":
        for number, logged in enumerate(repo.refs.log(_REF)):
            git.print(f"stash@{{{number}}}: {logged.message}")
    elif action == "clear":
        repo.refs.delete(_REF)
    elif action == "show":
        oid = _choose(git, words)[2]
        base = repo.objects.commit(oid).parents[0]
        git.process.write(Printer(repo, git.args, "stat").report(base, oid))
    else:
        entry = _choose(git, words)
        if action != "drop" and not _apply(git, entry[2]):
            git.print(*["The stash entry is kept in case you need it again."] * (action == "pop"))
            return 1
        if action != "apply":
            _drop(git, *entry)
    return 0
