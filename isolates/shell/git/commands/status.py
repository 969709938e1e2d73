"""git status."""

from isolates.shell.git import tracking
from isolates.shell.git.invocation import Git, subcommand
from isolates.shell.git.names import ordered, short_ref
from isolates.shell.git.repository import Repository
from isolates.shell.git.state import State, print_long


def _branch_line(repo: Repository) -> str:
    if not repo.branch:
        return "## HEAD (no branch)"
    line = f"## {'' if repo.head else 'No commits yet on '}{repo.branch}"
    if not (other := tracking.upstream(repo, repo.branch)):
        return line
    standing = tracking.brief(repo, repo.branch, other)
    return f"{line}...{short_ref(other)}{standing and f' [{standing}]'}"


def _print_short(git: Git, state: State) -> None:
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
    for path in ordered({*staged, *unstaged, *state.conflicts}):
        pair = staged.get(path), unstaged.get(path)
        code = "".join(change.letter if change else " " for change in pair)
        source = next((change.source for change in pair if change and change.source), "")
        show(state.conflicts[path][0] if path in state.conflicts else code, path, source)
    for code, paths in (("??", state.untracked), ("!!", state.ignored)):
        for path in paths:
            show(code, path)


@subcommand
async def status(git: Git) -> None:
    args = git.args
    untracked = args.get("u", "normal") or "all"
    spec = git.pathspec(git.words)
    state = State(git.repo, spec, untracked, "ignored" in args, "no-renames" not in args)
    if args.last_of("s", "porcelain", "z", "long") in ("", "long"):
        print_long(git, state)
    else:
        _print_short(git, state)
