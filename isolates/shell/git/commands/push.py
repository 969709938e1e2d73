"""git push."""

from typing import NamedTuple

from isolates.git_client import RECEIVE
from isolates.shell.git import history, tracking
from isolates.shell.git.commands.fetching import TRANSFER, default_remote
from isolates.shell.git.errors import error, fatal
from isolates.shell.git.invocation import Git, subcommand
from isolates.shell.git.names import is_ref_name, short_ref, without_login
from isolates.shell.git.objects import ZERO, Id
from isolates.shell.git.remote import Remote
from isolates.shell.git.tracking import Refspec

_OPTIONS = """u|set-upstream f|force force-with-lease d|delete all tags follow-tags n|dry-run
    no-verify"""


class _Update(NamedTuple):
    source: str
    oid: Id
    target: str
    is_forced: bool = False


def _current_branch(git: Git, remote: str) -> str:
    """Returns the refspec for a push that names none."""
    repo, branch = git.repo, git.repo.branch
    if not branch:
        raise fatal("You are not currently on a branch.")
    mode, merged = repo.config.get("push.default"), repo.config.get(f"branch.{branch}.merge")
    if mode == "current" or remote != default_remote(repo):
        return branch
    if not (merged or repo.config.flag("push.autosetupremote")):
        advice = f"To push it and set one, use\n\n    git push --set-upstream {remote} {branch}\n"
        raise fatal(f"The current branch {branch} has no upstream branch. {advice}")
    if merged not in ("", f"refs/heads/{branch}") and mode != "upstream":
        raise fatal("The upstream branch of your current branch does not match its name.")
    return f"{branch}:{merged}"


def _update(git: Git, spec: Refspec, theirs: dict[str, Id]) -> _Update:
    name = git.revisions.ref(spec.source) if spec.source else None
    source = git.repo.refs.follow(name) if name else spec.source
    if not (oid := git.revisions.find(spec.source) if spec.source else ZERO):
        raise error(f"src refspec {spec.source} does not match any")
    target = spec.target or source
    if not target.startswith("refs/"):
        kinds = [kind for kind in ("refs/heads/", "refs/tags/") if kind + target in theirs]
        kinds += [kind for kind in ("refs/heads/", "refs/tags/") if source.startswith(kind)]
        if not kinds:
            why = "it is not a full refname" if spec.source else "remote ref does not exist"
            raise error(f"unable to push to '{target}': {why}")
        target = kinds[0] + target
    if not is_ref_name(target):
        raise fatal(f"invalid refspec '{spec.source}:{spec.target}'")
    return _Update(source, oid, target, spec.is_forced)


def _updates(git: Git, words: list[str], theirs: dict[str, Id]) -> list[_Update]:
    repo, found = git.repo, list[_Update]()
    for spec in map(Refspec.parse, words):
        if "*" not in spec.source:
            found.append(_update(git, spec, theirs))
            continue
        for name, oid in repo.refs.below().items():
            if (target := spec.map(name)) is not None:
                found.append(_Update(name, oid, target or name, spec.is_forced))
    tips = repo.objects.commits_among(one.oid for one in found if one.oid != ZERO)
    for name, oid in repo.refs.below("refs/tags").items() if "follow-tags" in git.args else ():
        named = repo.objects.commits_among([oid])
        is_new = name not in theirs and named not in ([], [oid])
        if is_new and not history.between(repo.objects, named, tips):
            found.append(_Update(name, oid, name))
    return list({one.target: one for one in found}.values())


def _rejection(git: Git, remote: str, one: _Update, old: Id | None) -> str:
    repo = git.repo
    if one.is_forced or "f" in git.args or old == one.oid:
        return ""
    if "force-with-lease" in git.args:
        copy = tracking.local_copy(repo, remote, one.target)
        return "" if old == (repo.refs.get(copy) if copy else None) else "stale info"
    if not old or one.oid == ZERO:
        return ""
    if one.target.startswith("refs/tags/"):
        return "already exists"
    if old not in repo.objects:
        return "fetch first"
    return "" if history.is_ancestor(repo.objects, old, one.oid) else "non-fast-forward"


def _record(git: Git, remote: str, one: _Update, old: Id | None) -> None:
    """Reports a ref that the remote accepted, and updates what tracks it."""
    repo, short = git.repo, git.repo.objects.short
    names = f"{short_ref(one.source)} -> {short_ref(one.target)}"
    if one.oid == ZERO:
        git.note(f" - [deleted]         {short_ref(one.target)}")
    elif not old:
        label = "[new tag]" if one.target.startswith("refs/tags/") else "[new branch]"
        git.note(f" * {label:<17} {names}")
    elif old != one.oid:
        git.note(f"   {short(old)}..{short(one.oid)}  {names}")
    if "n" in git.args:
        return
    if (copy := tracking.local_copy(repo, remote, one.target)) and one.oid == ZERO:
        repo.refs.delete(copy)
    elif copy:
        repo.refs.set(copy, one.oid, "update by push")
    branch = short_ref(one.source)
    is_automatic = repo.config.flag("push.autosetupremote") and not git.words[1:]
    is_wanted = "u" in git.args or (is_automatic and not tracking.upstream(repo, branch))
    if is_wanted and all(name.startswith("refs/heads/") for name in (one.source, one.target)):
        git.say(without_login(tracking.set_upstream(repo, branch, remote, one.target)))


@subcommand(f"{TRANSFER} {_OPTIONS}")
async def push(git: Git) -> None:
    args, repo = git.args, git.repo
    reply, _ = git.files.link.ask("may_push")
    if "code" in reply:
        raise fatal(reply["message"])
    if not (git.words or repo.config.remotes):
        raise fatal("No configured push destination.")
    remote, *words = git.words or [default_remote(repo)]
    words = [f":{word}" for word in words] if "d" in args else words
    words += ["refs/heads/*"] * ("all" in args) + ["refs/tags/*"] * ("tags" in args)
    if "d" in args and not words:
        raise fatal("--delete doesn't make sense without any refs")
    words = words or [_current_branch(git, remote)]
    url = repo.config.get(f"remote.{remote}.url", remote)
    url = repo.config.get(f"remote.{remote}.pushurl") or url
    server = await Remote(git.files, url, repo.config, git.warn).open(RECEIVE)
    updates, theirs = _updates(git, words, server.refs), server.refs
    refused, sent = {}, {}
    for one in updates:
        if why := _rejection(git, remote, one, theirs.get(one.target)):
            refused[one.target] = why
        elif theirs.get(one.target, ZERO) != one.oid:
            sent[one.target] = one.oid
    if sent and "n" not in args:
        refused |= await server.push(repo.objects, sent)
    git.note(f"To {server.url}" if sent or refused else "Everything up-to-date")
    for one in updates:
        if why := refused.get(one.target, ""):
            label = "[remote rejected]" if one.target in sent else "[rejected]"
            git.warn(f" ! {label:<17} {short_ref(one.source)} -> {short_ref(one.target)} ({why})")
        else:
            _record(git, remote, one, theirs.get(one.target))
    if refused:
        raise error(f"failed to push some refs to '{server.url}'")
