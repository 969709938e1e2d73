"""git branch and git tag."""

import re

from dulwich.objects import Tag

from isolates.shell.codec import raw
from isolates.shell.git import history, tracking
from isolates.shell.git.commands.status import detached_from
from isolates.shell.git.errors import error, fatal
from isolates.shell.git.invocation import Git, subcommand
from isolates.shell.git.names import is_ref_name, short_ref
from isolates.shell.git.objects import Id, clean_message
from isolates.shell.git.pathspec import matches

_OPTIONS = """a|all r|remotes l|list v|verbose d|delete D m|move M f|force q|quiet show-current
    u|set-upstream-to= unset-upstream t|track no-track contains merged no-merged no-color"""
_FILTERS = ("contains", "merged", "no-merged")


def check_new(git: Git, name: str, force: bool) -> None:
    if not is_ref_name(f"refs/heads/{name}") or name == "HEAD" or name.startswith("-"):
        raise fatal(f"'{name}' is not a valid branch name")
    if git.repo.refs.get(f"refs/heads/{name}") and not force:
        raise fatal(f"a branch named '{name}' already exists")


def _track(git: Git, name: str, ref: str) -> None:
    origin = tracking.origin_of(git.repo, ref)
    if not (origin or ref.startswith("refs/heads/")):
        raise fatal(f"cannot set up tracking information; '{short_ref(ref)}' is not a branch")
    git.say(tracking.set_upstream(git.repo, name, *origin or (".", ref)))


def create(git: Git, name: str, start: str) -> None:
    refs, ref = git.repo.refs, git.revisions.ref(start)
    verb = "Reset to" if refs.get(f"refs/heads/{name}") else "Created from"
    refs.set(f"refs/heads/{name}", git.revisions.get(start), f"branch: {verb} {start}")
    ref = refs.follow(ref) if ref else ""
    if "no-track" not in git.args and ("t" in git.args or tracking.origin_of(git.repo, ref)):
        _track(git, name, ref)


def _matching(refs: dict[str, Id], patterns: list[str]) -> dict[str, Id]:
    return {
        name: oid
        for name, oid in refs.items()
        if not patterns or any(matches(p, short_ref(name)) for p in patterns)
    }


def _tracking_note(git: Git, name: str) -> str:
    branch = name.removeprefix("refs/heads/")
    if not (other := tracking.upstream(git.repo, branch)):
        return ""
    name = short_ref(other) if len(git.args.all("v")) > 1 else ""
    parts = name, tracking.brief(git.repo, branch, other)
    return f"[{': '.join(filter(None, parts))}] " if any(parts) else ""


def _list(git: Git) -> None:
    args, repo, objects = git.args, git.repo, git.repo.objects
    refs = {} if "r" in args and "a" not in args else repo.refs.below("refs/heads")
    if repo.head and not repo.branch and "r" not in args:
        refs = {"HEAD": repo.head} | refs
    refs |= repo.refs.below("refs/remotes") if args.has("a", "r") else {}
    if test := args.last_of(*_FILTERS):
        other = git.revisions.get(git.words[0] if git.words else "HEAD")
        for name, oid in list(refs.items()):
            old, new = (other, oid) if test == "contains" else (oid, other)
            if history.is_ancestor(objects, old, new) == (test == "no-merged"):
                del refs[name]
    refs = _matching(refs, git.words[bool(test) :])
    labels = {
        name: name[5:] if "a" in args and name[5:13] == "remotes/" else short_ref(name)
        for name in refs
    }
    if "HEAD" in labels:
        labels["HEAD"] = f"({detached_from(repo) or 'no branch'})"
    width = max(map(len, labels.values()), default=0) if "v" in args else 0
    for name, oid in refs.items():
        line = f"{'*' if name == repo.refs.follow('HEAD') else ' '} {labels[name]:<{width}}"
        if (target := repo.refs.follow(name)) != name:
            line += f" -> {short_ref(target)}"
        elif "v" in args:
            line += f" {objects.short(oid)} {_tracking_note(git, name)}{objects.subject(oid)}"
        git.print(line)


def _delete(git: Git, name: str) -> str:
    """Returns the reason if the branch cannot be deleted."""
    repo, is_remote = git.repo, "r" in git.args
    ref = f"refs/{'remotes' if is_remote else 'heads'}/{name}"
    if not (oid := repo.refs.get(ref)):
        return f"branch '{name}' not found."
    if ref == repo.refs.follow("HEAD"):
        return f"Cannot delete branch '{name}' checked out at '{repo.top}'"
    into = repo.refs.get(tracking.upstream(repo, name) or "HEAD") or repo.head
    if not (git.args.has("D", "f", "r") or (into and history.is_ancestor(repo.objects, oid, into))):
        return f"The branch '{name}' is not fully merged. To delete it, run 'git branch -D {name}'."
    repo.refs.delete(ref)
    if not is_remote:
        repo.rename_section(f"branch.{name}", None)
    kind = "remote-tracking branch" if is_remote else "branch"
    git.say(f"Deleted {kind} {name} (was {repo.objects.short(oid)}).")
    return ""


def _rename(git: Git, old: str, new: str) -> None:
    repo, refs = git.repo, git.repo.refs
    source, target = f"refs/heads/{old}", f"refs/heads/{new}"
    oid, is_current = refs.get(source), repo.branch == old
    if not (oid or is_current):
        raise fatal(f"No branch named '{old}'.")
    check_new(git, new, git.args.has("M", "f") or old == new)
    if new == repo.branch != old:
        raise fatal(f"cannot force update the branch '{new}' checked out at '{repo.top}'")
    why = f"Branch: renamed {source} to {target}"
    if oid and old != new:
        refs.rename(source, target)
        refs.record(target, oid, oid, why)
    if is_current:
        refs.point("HEAD", target, why)
    repo.rename_section(f"branch.{old}", f"branch.{new}")


def _change_upstream(git: Git, name: str) -> None:
    repo = git.repo
    if "u" not in git.args:
        if not repo.config.get(f"branch.{name}.merge"):
            raise fatal(f"Branch '{name}' has no upstream information")
        repo.configure(f"branch.{name}.remote", None)
        repo.configure(f"branch.{name}.merge", None)
    elif not repo.refs.get(f"refs/heads/{name}"):
        raise fatal(f"branch '{name}' does not exist")
    elif ref := git.revisions.ref(git.args.get("u")):
        _track(git, name, ref)
    else:
        raise fatal(f"the requested upstream branch '{git.args.get('u')}' does not exist")


@subcommand(_OPTIONS)
async def branch(git: Git) -> None:
    args, repo, words = git.args, git.repo, git.words
    if args.has("d", "D", "m", "M") and not words:
        raise fatal("branch name required")
    if "show-current" in args:
        git.print(*filter(None, [repo.branch]))
    elif args.has("d", "D"):
        reasons = [_delete(git, git.revisions.previous(name)) for name in words]
        if any(reasons):
            raise error("\nerror: ".join(filter(None, reasons)))
    elif args.has("m", "M"):
        _rename(git, *[repo.branch or "HEAD", *words][-2:])
    elif args.has("u", "unset-upstream"):
        _change_upstream(git, words[0] if words else repo.branch or "HEAD")
    elif not words or args.has("l", *_FILTERS):
        _list(git)
    elif args.has("a", "r") or len(words) > 2:
        raise fatal("-a and -r take no branch name, and a new branch takes one start")
    else:
        check_new(git, words[0], "f" in args)
        if words[0] == repo.branch and repo.head:
            raise fatal(f"cannot force update the branch '{words[0]}' checked out at '{repo.top}'")
        create(git, words[0], words[1] if words[1:] else "HEAD")


def _list_tags(git: Git) -> None:
    args, objects = git.args, git.repo.objects
    tags = _matching(git.repo.refs.below("refs/tags"), git.words)
    names = list(tags)
    if "points-at" in args:
        wanted = git.revisions.get(args.get("points-at"), None)
        names = [name for name in names if wanted in (tags[name], objects.peel(tags[name])[1].id)]
    if ":" in args.get("sort"):
        names.sort(key=lambda name: re.sub("[0-9]+", lambda digits: digits[0].zfill(30), name))
    for name in names[:: -1 if args.get("sort").startswith("-") else 1]:
        line = short_ref(name)
        if count := "n" in args and (args.number("n") if args.get("n") else 1):
            line = f"{line:<15} " + "\n    ".join(objects.message(tags[name]).splitlines()[:count])
        git.print(line)


def _add_tag(git: Git, name: str, start: str = "HEAD") -> None:
    repo, ref = git.repo, f"refs/tags/{name}"
    oid, old = git.revisions.get(start, "object"), repo.refs.get(ref)
    if not is_ref_name(ref) or name.startswith("-"):
        raise fatal(f"'{name}' is not a valid tag name.")
    if old and "f" not in git.args:
        raise fatal(f"tag '{name}' already exists")
    if "m" in git.args:
        made = Tag()
        made.object, made.name = (type(repo.objects[oid]), oid), raw(name)
        made.tagger, made.tag_time, made.tag_timezone = repo.person("committer")
        made.message = raw(clean_message("\n\n".join(git.args.all("m")), comments=False))
        oid = repo.objects.add(Tag, bytes(made))
    repo.refs.set(ref, oid)
    if old and old != oid:
        git.print(f"Updated tag '{name}' (was {repo.objects.short(old)})")


@subcommand("a|annotate m|message= d|delete l|list f|force n? sort= points-at=")
async def tag(git: Git) -> None:
    repo = git.repo
    if "a" in git.args and "m" not in git.args:
        raise git.args.lacks("with no -m, which opens an editor")
    if "d" in git.args:
        found = {name: repo.refs.get(f"refs/tags/{name}") for name in git.words}
        for name, oid in found.items():
            if oid:
                repo.refs.delete(f"refs/tags/{name}")
                git.print(f"Deleted tag '{name}' (was {repo.objects.short(oid)})")
        if missing := [name for name in found if not found[name]]:
            raise error(f"tag '{missing[0]}' not found.")
    elif not git.words or git.args.has("l", "n", "points-at"):
        _list_tags(git)
    elif len(git.words) > 2:
        raise fatal("too many arguments")
    else:
        _add_tag(git, *git.words)
