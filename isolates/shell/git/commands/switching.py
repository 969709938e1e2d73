"""git checkout, switch, restore and reset."""

from isolates.shell.codec import text
from isolates.shell.git import changes, checkout, tracking
from isolates.shell.git.commands import branch
from isolates.shell.git.commands.status import unstaged
from isolates.shell.git.errors import error, fatal
from isolates.shell.git.invocation import Git, subcommand
from isolates.shell.git.names import in_byte_order, plural, short_ref
from isolates.shell.git.objects import FileMap, Id, Item
from isolates.shell.git.pathspec import Pathspec
from isolates.shell.git.revisions import unknown


def _remote_branch(git: Git, name: str) -> str | None:
    remotes = git.repo.config.remotes
    copies = (tracking.local_copy(git.repo, remote, f"refs/heads/{name}") for remote in remotes)
    found = [copy for copy in copies if copy and git.repo.refs.get(copy)]
    return short_ref(found[0]) if len(found) == 1 else None


def _move_files(git: Git, oid: Id | None, lists_changes: bool) -> None:
    repo = git.repo
    new = repo.objects.files_of(oid)
    if "f" in git.args:
        checkout.force(repo, new)
    elif repo.index.conflicts:
        git.print(*(f"{path}: needs merge" for path in in_byte_order(repo.index.conflicts)))
        raise error("you need to resolve your current index first")
    else:
        checkout.switch(repo, repo.head_files(), new, "checkout")
    repo.index.save()
    if lists_changes and not git.args.has("f", "q"):
        now = repo.work.scan(repo.index.paths)
        edited = {c.path: c for c in changes.compare(new, repo.index.files) if c.path in now}
        edited |= {change.path: change for change in changes.compare(new, now)}
        git.print(*(f"{edited[path].letter}\t{git.quoted(path)}" for path in in_byte_order(edited)))


def _switch(git: Git, start: str | None, new: str, *, may_reset: bool, detach: bool) -> None:
    """Switches to a branch or a commit, or with `new` to a branch that starts there."""
    repo, refs = git.repo, git.repo.refs
    word = git.revisions.previous(start or "HEAD")
    if not new and "t" in git.args:
        new = short_ref(word).partition("/")[2]
    elif not (new or detach or git.revisions.find(word)) and (copy := _remote_branch(git, word)):
        new, word = word, copy
    name = new or (word if refs.get(f"refs/heads/{word}") and not detach else "")
    if new:
        branch.check_new(git, new, may_reset)
    oid = git.revisions.find(f"refs/heads/{name}" if name and not new else word, "commit")
    if not oid and (start or not new):
        raise fatal(f"invalid reference: {word}")
    if not (name or detach) and git.command == "switch":
        raise fatal(f"a branch is expected, got '{word}'. To detach HEAD there, use --detach.")
    if start or not new or "f" in git.args:
        _move_files(git, oid, True)
    if word == "HEAD" and not (new or detach):
        git.say(*tracking.describe(repo))
        return
    why = f"checkout: moving from {repo.branch or text(repo.head or b'')} to {name or word}"
    is_old = bool(refs.get(f"refs/heads/{name}"))
    if new and oid and "orphan" not in git.args:
        branch.create(git, new, word)
    if name:
        switched = "Switched to branch" if is_old else "Switched to a new branch"
        verb = "Already on" if name == repo.branch else switched
        refs.point("HEAD", f"refs/heads/{name}", why)
        git.note(f"{verb} '{name}'")
        git.say(*tracking.describe(repo) if is_old else ())
    elif oid:
        refs.set("HEAD", oid, why, detach=True)
        git.note(f"HEAD is now at {repo.one_line(oid)}")
    repo.end_merge()


def _from_index(git: Git, spec: Pathspec) -> None:
    index, work = git.repo.index, git.repo.work
    sides: dict[str, Item | None] = {}
    for path, stages in spec.select(index.conflicts).items():
        side = git.args.last_of("ours", "theirs")
        if not (side and (item := stages[1 if side == "ours" else 2])):
            problem = "does not have that version" if side else "is unmerged"
            raise error(f"path '{path}' {problem}")
        sides[path] = item
    staged = spec.select(index.files)
    stale = {change.path: change.old for change in changes.compare(staged, work.scan(staged))}
    work.write(stale)
    work.write(sides, stage=False)
    if git.command == "checkout" and git.paths is None:
        git.note(f"Updated {plural(len(stale | sides), 'path')} from the index")


def _reset_index(git: Git, files: FileMap, spec: Pathspec) -> None:
    index = git.repo.index
    index.stage_all({p: files.get(p) for p in (*index.paths, *files) if spec.covers(p)})


def _tree(git: Git, word: str) -> FileMap:
    return git.repo.objects.flatten(git.revisions.get(word, "tree"))


@subcommand("b= B= orphan= f|force q|quiet detach t|track no-track ours theirs")
async def checkout_(git: Git) -> None:
    args, repo = git.args, git.repo
    words, paths = args.operands, git.paths or []
    new = args.get(args.last_of("b", "B", "orphan"))
    first = words[0] if words else None
    if first and not (new or git.paths is not None or git.revisions.find(first, "tree")):
        first = first if len(words) == 1 and _remote_branch(git, first) else None
    if not (paths := words[bool(first) :] + paths):
        _switch(git, first, new, may_reset="B" in args, detach="detach" in args)
        return
    if new:
        raise fatal(f"Cannot update paths and switch to branch '{new}' at the same time.")
    spec = git.pathspec(paths)
    if first:
        files = spec.select(_tree(git, first))
        spec.require_matches({*files})
        now = repo.work.scan(files)
        stale = [p for p in files if not files[p] == now.get(p) == repo.index.files.get(p)]
        repo.work.write({path: files[path] for path in stale})
    else:
        spec.require_matches({*repo.index.paths})
        _from_index(git, spec)
    repo.index.save()


@subcommand("c|create= C|force-create= f|force|discard-changes q|quiet d|detach t|track no-track")
async def switch(git: Git) -> None:
    args, words = git.args, git.words
    new = args.get(args.last_of("c", "C"))
    if len(words) > 1 or not (words or new or "d" in args):
        raise fatal("only one reference expected" if words else "missing branch or commit argument")
    if git.repo.merge_heads:
        raise fatal("cannot switch branch while merging")
    _switch(git, words[0] if words else None, new, may_reset="C" in args, detach="d" in args)


@subcommand("s|source= S|staged W|worktree q|quiet ours theirs")
async def restore(git: Git) -> None:
    args, repo = git.args, git.repo
    if not git.words:
        raise fatal("you must specify path(s) to restore")
    spec = git.pathspec(git.words)
    files = _tree(git, args.get("s", "HEAD")) if args.has("s", "S") else None
    spec.require_matches({*repo.index.paths, *(files or ())})
    if files is None:
        _from_index(git, spec)
    elif "S" not in args:
        now = repo.work.scan({*filter(spec.covers, (*repo.index.paths, *files))})
        found = changes.compare(now, spec.select(files))
        repo.work.write({change.path: change.new for change in found}, stage=False)
    elif "W" in args:
        checkout.force(repo, files, spec)
    else:
        _reset_index(git, files, spec)
    repo.index.save()


@subcommand("soft mixed hard q|quiet")
async def reset(git: Git) -> None:
    repo, mode = git.repo, git.args.last_of("soft", "mixed", "hard") or "mixed"
    words, spec = git.revisions_and_paths()
    if words[1:]:
        raise unknown(words[1])
    word = words[0] if words else "HEAD"
    oid = git.revisions.get(word) if words else repo.head
    if spec and mode != "mixed":
        raise fatal(f"Cannot do {mode} reset with paths.")
    if mode == "soft" and (repo.merge_heads or repo.index.conflicts):
        raise fatal("Cannot do a soft reset in the middle of a merge.")
    if mode == "hard":
        checkout.force(repo, repo.objects.files_of(oid))
    elif mode == "mixed":
        _reset_index(git, repo.objects.files_of(oid), spec)
        if left := unstaged(repo, Pathspec()):
            git.say("Unstaged changes after reset:", *(f"{c.letter}\t{c.path}" for c in left))
    if mode != "soft":
        repo.index.save()
    if oid and not spec:
        repo.refs.set("ORIG_HEAD", repo.head or oid)
        repo.refs.set("HEAD", oid, f"reset: moving to {word}")
        repo.end_merge()
        git.say(*[f"HEAD is now at {repo.one_line(oid)}"] * (mode == "hard"))
