"""git diff."""

from isolates.shell.codec import raw
from isolates.shell.errors import Unsupported
from isolates.shell.git import changes
from isolates.shell.git.changes import Change
from isolates.shell.git.commands.status import unstaged
from isolates.shell.git.errors import GitError, fatal
from isolates.shell.git.invocation import Git, subcommand
from isolates.shell.git.objects import Id
from isolates.shell.git.patches import OPTIONS, Printer
from isolates.shell.git.pathspec import Pathspec
from isolates.shell.git.repository import find_top


def _trees(git: Git, words: list[str]) -> list[Id]:
    if len(words) == 1 and ".." in words[0] and (found := git.revisions.range(words[0])):
        if not found.stops:
            raise fatal(f"{words[0]}: no merge base")
        words = [found.stops[0].decode(), found.tips[-1].decode()]
    trees = [git.revisions.find(word, "tree") for word in words]
    if len(trees) > 2 or not all(trees):
        raise Unsupported("`git diff` of anything but one or two trees")
    return [tree for tree in trees if tree]


def _with_unmerged(found: list[Change], paths: list[str]) -> list[Change]:
    unmerged = [Change(path, None, None, is_unmerged=True) for path in paths]
    return sorted(unmerged + found, key=lambda change: raw(change.path))


def _unstaged(git: Git, spec: Pathspec, printer: Printer) -> list[Change]:
    repo = git.repo
    found, conflicts = unstaged(repo, spec), spec.select(repo.index.conflicts)
    now = repo.work.scan(conflicts)
    for path, (_, ours, theirs) in list(conflicts.items()):
        if ours and theirs and printer.formats == {"p"} and "quiet" not in git.args:
            patch = printer.combined(path, [ours, theirs], now.get(path), is_stored=False)
            git.process.write(patch)
            conflicts = {other: stages for other, stages in conflicts.items() if other != path}
        elif ours and ours != now.get(path):
            found.append(Change(path, ours, now.get(path)))
    return _with_unmerged(found, list(conflicts))


@subcommand(f"{OPTIONS} cached|staged quiet exit-code")
async def diff(git: Git) -> int:
    if not find_top(git.files):
        if len(git.words) == 2:
            raise Unsupported("`git diff` outside a repository")
        raise GitError("warning: Not a git repository.", 129)
    args, repo = git.args, git.repo
    words, spec = git.revisions_and_paths()
    trees, printer = _trees(git, words), Printer(repo, args, "p")
    if len(trees) == 2:
        found = changes.compare(*map(spec.select, repo.objects.differing(trees[0], trees[1])))
    elif trees or "cached" in args:
        old = spec.select(repo.objects.flatten(trees[0]) if trees else repo.head_files())
        if "cached" in args:
            conflicts = spec.select(repo.index.conflicts)
            found = changes.compare(old, spec.select(repo.index.files))
            found = _with_unmerged([c for c in found if c.path not in conflicts], list(conflicts))
        else:
            now = repo.work.scan([*filter(spec.covers, repo.index.paths)])
            found = changes.compare(old, now)
    else:
        found = _unstaged(git, spec, printer)
    found = printer.select(found)
    if "quiet" not in args:
        git.process.write(printer.render(found))
    return int(bool(found) and args.has("quiet", "exit-code"))
