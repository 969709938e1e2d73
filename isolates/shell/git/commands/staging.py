"""git add, rm, mv and clean."""

import posixpath

from dulwich.objects import Blob

from isolates.shell.errors import Unsupported
from isolates.shell.git.errors import GitError, error, fatal
from isolates.shell.git.invocation import Git, subcommand
from isolates.shell.git.names import in_byte_order, is_safe_path, parent, parents
from isolates.shell.git.objects import REGULAR
from isolates.shell.git.pathspec import Pathspec, from_top


def _named_but_ignored(git: Git, spec: Pathspec, found: list[str]) -> list[str]:
    work, ignored = git.repo.work, []
    for pattern in spec.unmatched(found):
        if not pattern.path:
            continue
        if not work.inode(pattern.path):
            raise fatal(f"pathspec '{pattern.typed}' did not match any files")
        if work.ignores.covers(pattern.path, work.is_dir(pattern.path)):
            above = [d for d in parents(pattern.path) if work.ignores.covers(d, True)]
            ignored.append([pattern.path, *above][-1])
    return ignored


@subcommand("A|all u|update f|force n|dry-run v|verbose N|intent-to-add")
async def add(git: Git) -> None:
    args, index, work = git.args, git.repo.index, git.repo.work
    if not git.words and not args.has("A", "u"):
        git.warn("Nothing specified, nothing added.")
        return
    spec = git.pathspec(git.words)
    tracked = [path for path in index.paths if spec.covers(path)]
    others = ([], []) if "u" in args else work.others(spec, ignored="f" in args)
    new = in_byte_order(others[0] + others[1])
    ignored = _named_but_ignored(git, spec, [*tracked, *new])
    for path in new:
        if path.endswith("/"):
            raise Unsupported(f"git's submodules ({path} is a repository of its own)")
    if "N" in args:
        tracked = []
    if args.has("n", "v"):
        now = work.scan(tracked)
        changed = [
            p for p in in_byte_order(tracked) if p not in now or now[p] != index.files.get(p)
        ]
        git.print(*(f"{'add' if path in now else 'remove'} '{path}'" for path in changed))
        git.print(*(f"add '{path}'" for path in new))
    if "n" not in args:
        if "N" in args:
            git.repo.objects.add(Blob, b"")
            index.make_room(new)
            for path in filter(is_safe_path, new):
                index.intend(path, REGULAR)
        else:
            work.add([*tracked, *new])
        index.save()
    if ignored:
        lines = ["The following paths are ignored by one of your .gitignore files:", *ignored]
        raise GitError("\n".join([*lines, "hint: Use -f if you really want to add them."]), 1)


def _check_removable(git: Git, paths: list[str]) -> None:
    repo = git.repo
    head, now = repo.head_files(), repo.work.scan(paths, overlooks=False)
    for path in paths:
        if path not in now or path in repo.index.conflicts:
            continue
        staged = repo.index.files.get(path)  # It is None after `add -N`.
        is_staged, is_edited = bool(staged) and staged != head.get(path), staged != now[path]
        if (is_staged and is_edited) or ("cached" not in git.args and (is_staged or is_edited)):
            what = "changes staged in the index" if is_staged else "local modifications"
            advice = "(use --cached to keep the file, or -f to force removal)"
            raise error(f"the following file has {what}:\n    {path}\n{advice}")


@subcommand("r f|force cached q|quiet n|dry-run ignore-unmatch")
async def rm(git: Git) -> None:
    args, index = git.args, git.repo.index
    if not git.words:
        raise fatal("No pathspec was given. Which files should I remove?")
    spec = git.pathspec(git.words)
    paths = in_byte_order(filter(spec.covers, index.paths))
    for pattern in () if "ignore-unmatch" in args else spec.unmatched(paths):
        raise fatal(f"pathspec '{pattern.typed}' did not match any files")
    for pattern in () if "r" in args else spec.wanted:
        if not pattern.is_wild and pattern.path not in index and any(map(pattern.covers, paths)):
            raise fatal(f"not removing '{pattern.typed}' recursively without -r")
    if "f" not in args:
        _check_removable(git, paths)
    index.require_unlocked()
    git.say(*(f"rm '{path}'" for path in paths))
    if "n" not in args:
        for path in paths:
            index.remove(path)
        git.repo.work.delete([] if "cached" in args else paths)
        index.save()


def _move_problem(git: Git, source: str, target: str, inside: list[str]) -> str:
    work = git.repo.work
    checks = (
        (not work.inode(source), "bad source"),
        (f"{target}/".startswith(f"{source}/"), "can not move directory into itself"),
        (not inside, "not under version control"),
        (any(path in git.repo.index.conflicts for path in inside), "conflicted"),
        (work.inode(target) and ("f" not in git.args or work.is_dir(source)), "destination exists"),
        (not work.is_dir(parent(target)), "destination directory does not exist"),
        (not is_safe_path(target), "invalid path"),
    )
    return next((reason for is_wrong, reason in checks if is_wrong), "")


@subcommand("f|force v|verbose")
async def mv(git: Git) -> None:
    repo, index = git.repo, git.repo.index
    if len(git.words) < 2:
        raise GitError("usage: git mv [<options>] <source>... <destination>", 129)
    *sources, last = (from_top(repo.top, git.prefix, word) for word in git.words)
    is_into = repo.work.is_dir(last)
    if not is_into and (len(sources) > 1 or (git.words[-1][-1:] == "/" and sources[0] in index)):
        raise fatal(f"destination '{last}' is not a directory")
    moves = {}
    for source in sources:
        target = posixpath.join(last, posixpath.basename(source)) if is_into else last
        inside = [path for path in index.paths if f"{path}/".startswith(f"{source}/")]
        reason = "multiple sources for the same target" * (target in moves)
        if reason := reason or _move_problem(git, source, target, inside):
            raise fatal(f"{reason}, source={source}, destination={target}")
        moves[target] = source, inside
    index.require_unlocked()
    for target, (source, inside) in moves.items():
        repo.work.files.call_on_two("rename", source, target)
        renamed = {path: target + path[len(source) :] for path in inside}
        index.make_room(renamed.values())
        for path, new in renamed.items():
            if path in index.intended:
                index.intend(new, index.intended[path][0])
            else:
                index.stage(new, index.files[path])
            index.remove(path)
        git.print(*[f"Renaming {source} to {target}"] * ("v" in git.args))
    index.save()


@subcommand("f|force d n|dry-run x X q|quiet")
async def clean(git: Git) -> None:
    args, work = git.args, git.repo.work
    if not args.has("f", "n"):
        raise fatal("clean.requireForce defaults to true and neither -n nor -f given")
    spec = git.pathspec(git.words or ["."])
    untracked, ignored = work.others(spec, ignored=True, empty=True)
    wanted = ignored if "X" in args else untracked + ignored if "x" in args else untracked
    if len(args.all("f")) < 2:
        wanted = [p for p in wanted if not (p[-1] == "/" and work.is_repository(p[:-1]))]
    kept = [*{*untracked, *ignored} - {*wanted}, f"{git.prefix}/"]
    paths = work.collapsed(wanted, spec, kept)
    if "d" not in args and not git.words:
        tracked = work.tracked_directories() | {git.prefix}
        paths = [p for p in paths if parent(p) in tracked or ("X" in args and p[-1] != "/")]
    verb = "Would remove" if "n" in args else "Removing"
    git.say(*(f"{verb} {git.quoted(git.relative(path))}" for path in paths))
    work.delete([] if "n" in args else paths, prune=False)
