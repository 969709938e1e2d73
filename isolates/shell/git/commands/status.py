"""git status. Other commands print its long form too."""

from isolates.shell.git import changes, tracking
from isolates.shell.git.changes import Change
from isolates.shell.git.invocation import Git, subcommand
from isolates.shell.git.names import in_byte_order, short_ref
from isolates.shell.git.pathspec import Pathspec
from isolates.shell.git.repository import Repository
from isolates.shell.usage import Args

_LABELS = {"A": "new file", "D": "deleted", "M": "modified", "R": "renamed", "T": "typechange"}
# The key says which of the base, ours and theirs a path has.
_CONFLICTS = {
    (True, False, False): ("DD", "both deleted"),
    (False, True, False): ("AU", "added by us"),
    (True, True, False): ("UD", "deleted by them"),
    (False, False, True): ("UA", "added by them"),
    (True, False, True): ("DU", "deleted by us"),
    (False, True, True): ("AA", "both added"),
    (True, True, True): ("UU", "both modified"),
}


def unstaged(repo: Repository, spec: Pathspec) -> list[Change]:
    staged, intended = spec.select(repo.index.files), spec.select(repo.index.intended)
    now = repo.work.scan([*staged, *intended])
    return changes.compare(staged | {p: intended[p] for p in intended if p not in now}, now)


def detached_from(repo: Repository) -> str:
    """Returns a line such as "HEAD detached at v1", or nothing if the log does not tell."""
    for entry in repo.refs.log("HEAD"):
        if entry.message.startswith("checkout: moving from "):
            name = repo.refs.expand(entry.message.rpartition(" to ")[2])
            oid = repo.refs.get(name) if name and name != "HEAD" else None
            is_named = oid and repo.objects.peel(oid)[1].id == entry.new
            shown = short_ref(name or "") if is_named else repo.objects.short(entry.new)
            return f"HEAD detached {'at' if entry.new == repo.head else 'from'} {shown}"
    return ""


class Status:
    def __init__(self, repo: Repository, spec: Pathspec, args: Args | None = None) -> None:
        """`args` has the options of `git status`."""
        index, work, args = repo.index, repo.work, args or Args("git")
        untracked = args.get("u", "normal") or "all"
        self.shows_untracked = untracked != "no"
        found = changes.compare(spec.select(repo.head_files()), spec.select(index.files))
        self.staged = [change for change in found if change.path not in index.conflicts]
        self.unstaged = unstaged(repo, spec)
        if "no-renames" not in args:
            self.staged = changes.with_renames(self.staged, repo.blob)
            self.unstaged = changes.with_renames(self.unstaged, repo.blob)
        self.conflicts = {
            path: _CONFLICTS[bool(base), bool(ours), bool(theirs)]
            for path in in_byte_order(spec.select(index.conflicts))
            for base, ours, theirs in [index.conflicts[path]]
        }
        self.untracked, self.ignored = (
            work.others(spec, ignored="ignored" in args) if self.shows_untracked else ([], [])
        )
        if untracked == "normal":
            self.ignored = work.collapsed(self.ignored, spec, self.untracked)
            self.untracked = work.collapsed(self.untracked, spec)


def _heading(repo: Repository, state: Status, is_commit: bool) -> list[str]:
    where = f"On branch {repo.branch}" if repo.branch else detached_from(repo)
    lines = [where or "Not currently on any branch."]
    if repo.head and (standing := tracking.describe(repo)):
        lines += [*standing, ""]
    if repo.merge_heads and state.conflicts:
        lines += ["You have unmerged paths.", '  (fix conflicts and run "git commit")']
        lines += ['  (use "git merge --abort" to abort the merge)', ""]
    elif repo.merge_heads:
        lines += ["All conflicts fixed but you are still merging."]
        lines += ['  (use "git commit" to conclude merge)', ""]
    if not repo.head:
        lines += ["", "Initial commit" if is_commit else "No commits yet", ""]
    return lines


def _verdict(repo: Repository, state: Status) -> list[str]:
    if state.staged:
        hint = "Untracked files not listed (use -u option to show untracked files)"
        return [] if state.shows_untracked else [hint]
    if state.unstaged or state.conflicts:
        return ['no changes added to commit (use "git add" and/or "git commit -a")']
    if state.untracked:
        return ['nothing added to commit but untracked files present (use "git add" to track)']
    if not repo.head:
        return ['nothing to commit (create/copy files and use "git add" to track)']
    if not state.shows_untracked:
        return ["nothing to commit (use -u to show untracked files)"]
    return [] if repo.merge_heads else ["nothing to commit, working tree clean"]


def print_long(git: Git, state: Status, *, is_commit: bool = False) -> None:
    repo = git.repo

    def shown(path: str) -> str:
        return git.quoted(git.relative(path))

    def described(change: Change) -> str:
        source = change.source and f"{shown(change.source)} -> "
        return f"{_LABELS[change.letter] + ':':<12}{source}{shown(change.path)}"

    def section(title: str, hints: list[str], rows: list[str]) -> None:
        if rows:
            git.print(f"{title}:", *(f"  (use {hint})" for hint in hints))
            git.print(*(f"\t{row}" for row in rows), "")

    git.print(*_heading(repo, state, is_commit))
    undo = "restore --staged" if repo.head else "rm --cached"
    unstage = [] if repo.merge_heads else [f'"git {undo} <file>..." to unstage']
    section("Changes to be committed", unstage, [*map(described, state.staged)])
    has_deleted = any(code in ("DD", "UD", "DU") for code, _ in state.conflicts.values())
    resolve = '"git add/rm <file>..." as appropriate' if has_deleted else '"git add <file>..."'
    rows = [f"{label + ':':<17}{shown(path)}" for path, (_, label) in state.conflicts.items()]
    section("Unmerged paths", [*unstage, f"{resolve} to mark resolution"], rows)
    verb = "add/rm" if any(not change.new for change in state.unstaged) else "add"
    hints = [
        f'"git {verb} <file>..." to update what will be committed',
        '"git restore <file>..." to discard changes in working directory',
    ]
    section("Changes not staged for commit", hints, [*map(described, state.unstaged)])
    hint = '"git {} <file>..." to include in what will be committed'
    section("Untracked files", [hint.format("add")], [*map(shown, state.untracked)])
    section("Ignored files", [hint.format("add -f")], [*map(shown, state.ignored)])
    git.print(*_verdict(repo, state))


def _branch_line(repo: Repository) -> str:
    if not repo.branch:
        return "## HEAD (no branch)"
    line = f"## {'' if repo.head else 'No commits yet on '}{repo.branch}"
    if not (other := tracking.upstream(repo, repo.branch)):
        return line
    standing = tracking.brief(repo, repo.branch, other)
    return f"{line}...{short_ref(other)}{standing and f' [{standing}]'}"


def _print_short(git: Git, state: Status) -> None:
    is_raw = "z" in git.args
    end = "\0" if is_raw else "\n"

    def show(code: str, path: str, source: str = "") -> None:
        paths = [path, source] if source else [path]
        if not is_raw:
            paths = paths if "porcelain" in git.args else [*map(git.relative, paths)]
            paths = [" -> ".join(git.quoted(name, spaces=True) for name in paths[::-1])]
        git.process.print(f"{code} {end.join(paths)}", end)

    if "b" in git.args:
        git.process.print(_branch_line(git.repo), end)
    staged, unstaged = ({c.path: c for c in side} for side in (state.staged, state.unstaged))
    for path in in_byte_order({*staged, *unstaged, *state.conflicts}):
        pair = staged.get(path), unstaged.get(path)
        code = "".join(change.letter if change else " " for change in pair)
        source = next((change.source for change in pair if change and change.source), "")
        show(state.conflicts[path][0] if path in state.conflicts else code, path, source)
    for code, paths in (("??", state.untracked), ("!!", state.ignored)):
        for path in paths:
            show(code, path)


@subcommand("s|short b|branch porcelain? long z u|untracked-files? ignored no-renames")
async def status(git: Git) -> None:
    args = git.args
    if args.get("u") not in ("", "no", "normal", "all"):
        raise args.lacks(f"-u{args.get('u')}")
    state = Status(git.repo, git.pathspec(git.words), args)
    if args.last_of("s", "porcelain", "z", "long") in ("", "long"):
        print_long(git, state)
    else:
        _print_short(git, state)
