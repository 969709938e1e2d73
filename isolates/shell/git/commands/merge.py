"""git merge."""

import itertools
import re

from dulwich.objects import Tag

from isolates.shell.git import changes, checkout, history
from isolates.shell.git.errors import GitError, error, fatal
from isolates.shell.git.invocation import Git, subcommand
from isolates.shell.git.merging import Merge
from isolates.shell.git.names import short_ref
from isolates.shell.git.objects import Id, clean_message
from isolates.shell.git.patches import Printer
from isolates.shell.git.pretty import Pretty
from isolates.shell.usage import Args

OPTIONS = """q|quiet ff no-ff ff-only no-edit no-commit squash n|no-stat stat no-verify
    allow-unrelated-histories X|strategy-option="""
_KINDS = {"heads": "branch", "tags": "tag", "remotes": "remote-tracking branch"}


def _print_stat(git: Git, old: Id, new: Id) -> None:
    if not git.args.has("q", "n"):
        git.process.write(Printer(git.repo, None, "stat", "summary").report(old, new))


def _squash(git: Git, head: Id, other: Id) -> None:
    repo, pretty = git.repo, Pretty(git.repo, Args("git"))
    new = history.between(repo.objects, [other], [head])
    walked = (oid for oid in history.walk(repo.objects, [other]) if oid in new)
    entries = map(pretty.commit, itertools.islice(walked, len(new)))
    repo.git_dir.write("SQUASH_MSG", "\n".join(["Squashed commit of the following:\n", *entries]))
    git.print("Squash commit -- not updating HEAD")


def _fast_forward(git: Git, head: Id | None, other: Id, action: str) -> None:
    repo, objects = git.repo, git.repo.objects
    if head:
        git.say(f"Updating {objects.short(head)}..{objects.short(other)}")
    checkout.switch(repo, repo.head_files(), objects.files_of(other), "merge")
    repo.index.save()
    if head:
        git.say("Fast-forward" + " (no commit created; -m option ignored)" * ("m" in git.args))
    if head and "squash" in git.args:
        _squash(git, head, other)
    else:
        repo.refs.set("HEAD", other, f"{action}: Fast-forward" if head else "initial pull")
    if head:
        _print_stat(git, head, other)


def _three_way(git: Git, other: Id, bases: list[Id], label: str) -> Merge:
    repo = git.repo
    ours = repo.head_files()
    if staged := changes.compare(ours, repo.index.files):
        listed = " ".join(change.path for change in staged)
        what = "Your local changes to the following files would be overwritten by merge"
        raise error(f"{what}:\n  {listed}", 2)
    result = Merge(repo, ("HEAD", label), git.args.get("X"))
    result.run(result.common_files(bases), ours, repo.objects.files_of(other))
    checkout.apply(repo, ours, result, 2)
    repo.index.save()
    git.print(*result.messages)
    return result


def join(git: Git, other: Id, label: str, what: str, action: str, body: str = "") -> int:
    """`label` is for conflict markers, `what` for the message and `action` for the log."""
    args, repo, head = git.args, git.repo, git.repo.head
    bases = history.merge_bases(repo.objects, [head], other) if head else []
    setting = repo.config.get(f"{git.command}.ff") or repo.config.get("merge.ff")
    usual = {"only": "ff-only", "false": "no-ff"}.get(setting)
    mode = args.last_of("ff", "no-ff", "ff-only") or usual
    if "squash" in args and "no-ff" in args:
        raise fatal("options '--squash' and '--no-ff.' cannot be used together")
    if head and not bases and "allow-unrelated-histories" not in args:
        raise fatal("refusing to merge unrelated histories")
    if head:
        repo.refs.set("ORIG_HEAD", head)
    if bases == [other]:
        git.say("Already up to date." + " (nothing to squash)" * ("squash" in args))
        return 0
    if not head or (bases == [head] and mode != "no-ff"):
        _fast_forward(git, head, other, action)
        return 0
    if mode == "ff-only":
        raise fatal("Not possible to fast-forward, aborting.")
    result = _three_way(git, other, bases, label)
    into = "" if repo.branch in ("main", "master") else f" into {repo.branch or 'HEAD'}"
    message = clean_message("\n\n".join(args.all("m") or [f"Merge {what}{into}", body]))
    if not (result.conflicts or args.has("squash", "no-commit")):
        oid = repo.add_commit(result.files, [head, other], message)
        repo.refs.set("HEAD", oid, f"{action}: Merge made by the 'ort' strategy.")
        git.say("Merge made by the 'ort' strategy.")
        _print_stat(git, head, oid)
        return 0
    if "squash" in args:
        _squash(git, head, other)
        message = ""
    else:
        repo.git_dir.write("MERGE_HEAD", other + b"\n")
        repo.git_dir.write("MERGE_MODE", "no-ff" * (mode == "no-ff"))
    listed = "".join(f"#\t{path}\n" for path in result.conflicts)
    repo.git_dir.write("MERGE_MSG", message + (listed and f"\n# Conflicts:\n{listed}"))
    if result.conflicts:
        git.print("Automatic merge failed; fix conflicts and then commit the result.")
        return 1
    git.warn("Automatic merge went well; stopped before committing as requested")
    return 0


def require_idle(git: Git) -> None:
    git.repo.require_resolved("Merging")
    if git.repo.merge_heads:
        raise fatal("You have not concluded your merge (MERGE_HEAD exists).")


def _abort(git: Git) -> None:
    repo = git.repo
    if not repo.merge_heads:
        raise fatal("There is no merge to abort (MERGE_HEAD missing).")
    head, index = repo.head_files(), repo.index
    staged = [change.path for change in changes.compare(head, index.files)]
    now = repo.work.scan(staged, overlooks=False)
    for path in staged:
        if path in index.files and now.get(path, index.files[path]) != index.files[path]:
            raise error(f"Entry '{path}' not uptodate. Cannot merge.", 128)
    returning = [path for path in staged if path not in now or path not in index]
    for path in checkout.in_the_way(repo, returning):
        raise error(f"Untracked working tree file '{path}' would be overwritten by merge.", 128)
    repo.work.write({path: head.get(path) for path in (*staged, *index.conflicts)})
    index.save()
    repo.refs.set("HEAD", git.revisions.get("HEAD"), "reset: moving to HEAD")
    repo.end_merge()


def _described(git: Git, word: str) -> str:
    kind = (name := git.revisions.ref(word) or "").removeprefix("refs/").partition("/")[0]
    if kind in _KINDS:
        return f"{_KINDS[kind]} '{short_ref(name) if '@{' in word else word}'"
    found = re.fullmatch(r"(.+?)(?:\^+|~([0-9]*))", word)
    if found and git.repo.refs.get(f"refs/heads/{found[1]}"):
        return f"branch '{found[1]}'" + " (early part)" * (found[2] != "0")
    return f"commit '{word}'"


@subcommand(f"{OPTIONS} m|message= abort", most_words=1)
async def merge(git: Git) -> int:
    if "abort" in git.args:
        _abort(git)
        return 0
    require_idle(git)
    word = git.revisions.previous(git.words[0]) if git.words else git.revisions.ref("@{u}") or ""
    if word == "FETCH_HEAD":
        raise git.args.lacks("FETCH_HEAD")
    if not (other := git.revisions.find(word, "commit")):
        raise GitError(f"merge: {word} - not something we can merge", 1)
    named, objects = git.revisions.get(word, None), git.repo.objects
    body = objects.message(named) if isinstance(objects[named], Tag) else ""
    return join(git, other, word, _described(git, word), f"merge {word}", body)
