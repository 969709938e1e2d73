"""git commit."""

import posixpath

from isolates.shell import codec
from isolates.shell.git import changes, dates, messages
from isolates.shell.git.errors import GitError, error, fatal
from isolates.shell.git.invocation import Git, subcommand
from isolates.shell.git.names import displaced
from isolates.shell.git.objects import Commit, Person, Snapshot
from isolates.shell.git.patches import Printer
from isolates.shell.git.pathspec import Pathspec
from isolates.shell.git.state import State, print_long


async def _message(git: Git, amended: Commit | None) -> str:
    args, folder = git.args, git.repo.folder
    if "F" in args:
        path = args.get("F")
        text = codec.text(
            await git.process.read(path if path == "-" else posixpath.join(git.files.cwd, path))
        )
    elif "m" in args:
        text = "\n\n".join(args.all("m"))
    else:
        text = amended.message if amended else folder.text("SQUASH_MSG") + folder.text("MERGE_MSG")
    if "\0" in text:
        raise error("a NUL byte in commit log message not allowed.", 128)
    if not (message := messages.tidy(text)) and "allow-empty-message" not in args:
        raise GitError("Aborting commit due to empty commit message.", 1)
    return messages.signed_off(message, git.repo.person("committer")) if "s" in args else message


def _author(git: Git, amended: Commit | None) -> Person:
    args = git.args
    author = amended.author if amended and "reset-author" not in args else git.repo.person("author")
    if "author" in args:
        named = Person.parse(args.get("author").replace("\n", ""))
        if not named.name:
            raise fatal("empty ident name not allowed")
        author = author._replace(name=named.name, email=named.email)
    return Person(*author[:2], *dates.parse(args.get("date"))) if "date" in args else author


def _stage(git: Git) -> Snapshot:
    """What is to be committed. The index is saved only if it is."""
    repo, index = git.repo, git.repo.index
    if not git.words:
        repo.work.add(index.paths if "a" in git.args else [])
        git.print(*(f"U\t{path}" for path in index.conflicts))
        repo.require_resolved("Committing")
        return index.files
    if "a" in git.args:
        raise fatal(f"paths '{git.words[0]} ...' with -a does not make sense")
    if repo.merge_heads:
        raise fatal("cannot do a partial commit during a merge.")
    spec, head = git.pathspec(git.words), repo.head_files()
    paths = {*filter(spec.covers, (*index.paths, *head))}
    for pattern in spec.unmatched(paths):
        raise error(f"pathspec '{pattern.typed}' did not match any file(s) known to git")
    repo.work.add(paths)
    chosen = spec.select(index.files)
    paths.update(displaced(head, set(chosen)))
    return {path: item for path, item in head.items() if path not in paths} | chosen


def _summarise(git: Git, oid: str, is_root: bool, shows_date: bool) -> None:
    repo, commit = git.repo, git.repo.objects.commit(oid)
    place = (repo.branch or "detached HEAD") + " (root-commit)" * is_root
    git.print(f"[{place} {repo.objects.short(oid)}] {commit.subject}")
    if commit.author.address != commit.committer.address:
        git.print(f" Author: {commit.author.address}")
    if shows_date:
        git.print(f" Date: {dates.show(commit.author.time, commit.author.zone, 'default')}")
    if len(commit.parents) < 2:
        before = repo.objects.tree_of(next(iter(commit.parents), None))
        printer = Printer(repo, None, "shortstat", "summary")
        found = changes.compare(*repo.objects.differing(before, commit.tree))
        git.process.write(printer.render(printer.select(found)))


@subcommand
async def commit(git: Git) -> int:
    args, repo = git.args, git.repo
    head, merged = repo.head, repo.merge_heads
    if "amend" in args and (merged or not head):
        raise fatal(
            "You are in the middle of a merge -- cannot amend."
            if merged
            else "You have nothing to amend."
        )
    amended = repo.objects.commit(head) if head and "amend" in args else None
    parents = amended.parents if amended else [head, *merged] if head else []
    files = _stage(git)
    is_empty = repo.objects.add_tree(files) == repo.objects.tree_of(next(iter(parents), None))
    if is_empty and len(parents) < 2 and "allow-empty" not in args:
        if amended:
            git.warn("Amending would make the commit empty. Use --allow-empty, or git reset HEAD^.")
        print_long(git, State(repo, Pathspec()), is_commit=True)
        return 1
    message = await _message(git, amended)
    oid = repo.add_commit(files, parents, message, _author(git, amended))
    repo.index.save()
    kind = " (amend)" if amended else " (merge)" if merged else "" if head else " (initial)"
    repo.refs.set("HEAD", oid, f"commit{kind}: {message.partition(chr(10))[0]}")
    repo.end_merge()
    if "q" not in args:
        _summarise(
            git, oid, not head, "date" in args or bool(amended and "reset-author" not in args)
        )
    return 0
