"""git commit."""

import posixpath
import re

from dulwich.objects import Commit

from isolates.shell import codec
from isolates.shell.git import dates
from isolates.shell.git.commands.status import Status, print_long
from isolates.shell.git.errors import GitError, error, fatal
from isolates.shell.git.invocation import Git, subcommand
from isolates.shell.git.names import displaced
from isolates.shell.git.objects import FileMap, Id, Person, clean_message, message_of, person_of
from isolates.shell.git.patches import Printer
from isolates.shell.git.pathspec import Pathspec

_OPTIONS = """m|message= F|file= a|all q|quiet amend no-edit allow-empty allow-empty-message author=
    date= reset-author s|signoff n|no-verify no-gpg-sign"""


async def _message(git: Git, amended: Commit | None) -> str:
    args, git_dir = git.args, git.repo.git_dir
    if "F" in args:
        path = args.get("F")
        path = path if path == "-" else posixpath.join(git.files.cwd, path)
        text = codec.text(await git.process.read(path))
    elif "m" in args:
        text = "\n\n".join(args.all("m"))
    elif amended:
        text = message_of(amended)
    else:
        text = git_dir.text("SQUASH_MSG") + git_dir.text("MERGE_MSG")
    if "\0" in text:
        raise error("a NUL byte in commit log message not allowed.", 128)
    if not (message := clean_message(text)) and "allow-empty-message" not in args:
        raise GitError("Aborting commit due to empty commit message.", 1)
    if "s" not in args:
        return message
    line = f"Signed-off-by: {git.repo.person('committer').address}\n"
    gap = "" if re.search(r"\n\n([\w-]+: .*\n)+\Z", message) else "\n"
    return message if message.endswith(line) else message + gap + line


def _author(git: Git, kept: Commit | None) -> Person:
    args, author = git.args, person_of(kept, "author") if kept else git.repo.person("author")
    if "author" in args:
        named = author._replace(identity=codec.raw(args.get("author").replace("\n", "")))
        if not named.name:
            raise fatal("empty ident name not allowed")
        author = author._replace(identity=codec.raw(named.address))
    return Person(author.identity, *dates.parse(args.get("date"))) if "date" in args else author


def _stage(git: Git) -> FileMap:
    """Returns the files to commit. The index is saved only once they are committed."""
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
    spec.require_matches(paths)
    repo.work.add(paths)
    chosen = spec.select(index.files)
    paths.update(displaced(head, set(chosen)))
    return {path: item for path, item in head.items() if path not in paths} | chosen


def _summarise(git: Git, oid: Id, is_root: bool, shows_date: bool) -> None:
    repo, commit = git.repo, git.repo.objects.commit(oid)
    author = person_of(commit, "author")
    where = (repo.branch or "detached HEAD") + " (root-commit)" * is_root
    git.print(f"[{where} {repo.objects.short(oid)}] {repo.objects.subject(oid)}")
    if commit.author != commit.committer:
        git.print(f" Author: {author.address}")
    if shows_date:
        git.print(f" Date: {dates.show(author.time, author.offset, 'default')}")
    if len(commit.parents) < 2:
        printer = Printer(repo, None, "shortstat", "summary")
        git.process.write(printer.report(next(iter(commit.parents), None), oid))


@subcommand(_OPTIONS)
async def commit(git: Git) -> int:
    args, repo = git.args, git.repo
    if not args.has("m", "F", "no-edit"):
        raise args.lacks("with no -m, which opens an editor")
    if "author" in args and not re.search("<[^<>]*>", args.get("author")):
        raise args.lacks("--author without <email>")
    if "date" in args:
        dates.parse(args.get("date"))  # It is refused even if there is nothing to commit.
    head, merged = repo.head, repo.merge_heads
    if "amend" in args and merged:
        raise fatal("You are in the middle of a merge -- cannot amend.")
    if "amend" in args and not head:
        raise fatal("You have nothing to amend.")
    amended = repo.objects.commit(head) if head and "amend" in args else None
    parents = amended.parents if amended else [head, *merged] if head else []
    files = _stage(git)
    is_empty = repo.objects.add_tree(files) == repo.objects.tree_of(next(iter(parents), None))
    if is_empty and len(parents) < 2 and "allow-empty" not in args:
        if amended:
            git.warn("Amending would make the commit empty. Use --allow-empty, or git reset HEAD^.")
        print_long(git, Status(repo, Pathspec()), is_commit=True)
        return 1
    message = await _message(git, amended)
    kept = None if "reset-author" in args else amended
    oid = repo.add_commit(files, parents, message, _author(git, kept))
    repo.index.save()
    kind = " (amend)" if amended else " (merge)" if merged else "" if head else " (initial)"
    repo.refs.set("HEAD", oid, f"commit{kind}: {message.partition(chr(10))[0]}")
    repo.end_merge()
    if "q" not in args:
        _summarise(git, oid, not head, "date" in args or kept is not None)
    return 0
