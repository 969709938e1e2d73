"""What `git status` finds, and its long form, which other commands print too."""

from isolates.shell.git import changes, tracking
from isolates.shell.git.changes import Change
from isolates.shell.git.invocation import Git
from isolates.shell.git.names import ordered, short_ref
from isolates.shell.git.pathspec import Pathspec
from isolates.shell.git.repository import Repository

_LABELS = {"A": "new file", "D": "deleted", "M": "modified", "R": "renamed", "T": "typechange"}
# By which of the base, ours and theirs a path has.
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
    now = repo.work.snapshot([*staged, *intended])
    return changes.compare(staged | {p: intended[p] for p in intended if p not in now}, now)


def detached_from(repo: Repository) -> str:
    """Such as "HEAD detached at v1". Empty if the log does not tell."""
    for entry in repo.refs.log("HEAD"):
        if entry.message.startswith("checkout: moving from "):
            name = repo.refs.expand(entry.message.rpartition(" to ")[2])
            is_named = (
                name != "HEAD"
                and name
                and repo.objects.peel(repo.refs.get(name) or "")[1] == entry.new
            )
            shown = short_ref(name or "") if is_named else repo.objects.short(entry.new)
            return f"HEAD detached {'at' if entry.new == repo.head else 'from'} {shown}"
    return ""


class State:
    def __init__(
        self,
        repo: Repository,
        spec: Pathspec,
        untracked: str = "normal",
        ignored: bool = False,
        renames: bool = True,
    ) -> None:
        index, work = repo.index, repo.work
        self.shows_untracked = untracked != "no"
        found = changes.compare(spec.select(repo.head_files()), spec.select(index.files))
        self.staged = [change for change in found if change.path not in index.conflicts]
        self.unstaged = unstaged(repo, spec)
        if renames:
            self.staged = changes.with_renames(self.staged, repo.blob)
            self.unstaged = changes.with_renames(self.unstaged, repo.blob)
        self.conflicts = {
            path: _CONFLICTS[bool(base), bool(ours), bool(theirs)]
            for path in ordered(spec.select(index.conflicts))
            for base, ours, theirs in [index.conflicts[path]]
        }
        self.untracked, self.ignored = (
            work.others(spec, ignored=ignored) if self.shows_untracked else ([], [])
        )
        if untracked == "normal":
            self.ignored = work.collapsed(self.ignored, spec, self.untracked)
            self.untracked = work.collapsed(self.untracked, spec)


def _heading(repo: Repository, state: State, is_commit: bool) -> list[str]:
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


def _verdict(repo: Repository, state: State) -> list[str]:
    if state.staged:
        return (
            []
            if state.shows_untracked
            else ["Untracked files not listed (use -u option to show untracked files)"]
        )
    if state.unstaged or state.conflicts:
        return ['no changes added to commit (use "git add" and/or "git commit -a")']
    if state.untracked:
        return ['nothing added to commit but untracked files present (use "git add" to track)']
    if not repo.head:
        return ['nothing to commit (create/copy files and use "git add" to track)']
    if not state.shows_untracked:
        return ["nothing to commit (use -u to show untracked files)"]
    return [] if repo.merge_heads else ["nothing to commit, working tree clean"]


def print_long(git: Git, state: State, *, is_commit: bool = False) -> None:
    repo = git.repo

    def shown(path: str) -> str:
        return git.quoted(git.relative(path))

    def described(change: Change) -> str:
        source = change.source and f"{shown(change.source)} -> "
        return f"{_LABELS[change.letter] + ':':<12}{source}{shown(change.path)}"

    def section(title: str, hints: list[str], rows: list[str]) -> None:
        if rows:
            git.print(
                f"{title}:", *(f"  (use {hint})" for hint in hints), *(f"\t{r}" for r in rows), ""
            )

    git.print(*_heading(repo, state, is_commit))
    undo = "restore --staged" if repo.head else "rm --cached"
    unstage = [] if repo.merge_heads else [f'"git {undo} <file>..." to unstage']
    section("Changes to be committed", unstage, [*map(described, state.staged)])
    codes = {code for code, _ in state.conflicts.values()}
    resolve = (
        '"git add/rm <file>..." as appropriate'
        if codes & {"DD", "UD", "DU"}
        else '"git add <file>..."'
    )
    rows = [f"{label + ':':<17}{shown(path)}" for path, (_, label) in state.conflicts.items()]
    section("Unmerged paths", [*unstage, f"{resolve} to mark resolution"], rows)
    verb = "add/rm" if any(not change.new for change in state.unstaged) else "add"
    hints = [
        f'"git {verb} <file>..." to update what will be committed',
        '"git restore <file>..." to discard changes in working directory',
    ]
    section("Changes not staged for commit", hints, [*map(described, state.unstaged)])
    for title, verb, paths in (
        ("Untracked", "add", state.untracked),
        ("Ignored", "add -f", state.ignored),
    ):
        hint = f'"git {verb} <file>..." to include in what will be committed'
        section(f"{title} files", [hint], [*map(shown, paths)])
    git.print(*_verdict(repo, state))
