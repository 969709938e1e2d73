"""git push."""

from typing import NamedTuple

from isolates.shell.git import history, tracking
from isolates.shell.git.commands.fetching import default_remote
from isolates.shell.git.errors import error, fatal
from isolates.shell.git.invocation import Git, subcommand
from isolates.shell.git.names import is_ref_name, short_ref, without_login
from isolates.shell.git.objects import ZERO
from isolates.shell.git.protocol import RECEIVE, Connection
from isolates.shell.git.tracking import Refspec
from isolates.shell.git.transport import Transport


class _Update(NamedTuple):
    source: str
    oid: str
    target: str
    is_forced: bool = False


def _current_branch(git: Git, remote: str) -> str:
    """The refspec for a push that names none."""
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


def _update(git: Git, spec: Refspec, theirs: dict[str, str]) -> _Update:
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


def _updates(git: Git, words: list[str], theirs: dict[str, str]) -> list[_Update]:
    repo, found = git.repo, list[_Update]()
    for spec in map(Refspec.parse, words):
        if "*" not in spec.source:
            found.append(_update(git, spec, theirs))
            continue
        for name, oid in repo.refs.below().items():
            if (target := spec.map(name)) is not None:
                found.append(_Update(name, oid, target or name, spec.is_forced))
    tips = [repo.objects.peel(one.oid)[1] for one in found if one.oid != ZERO]
    for name, oid in repo.refs.below("refs/tags").items() if "follow-tags" in git.args else ():
        kind, peeled = repo.objects.peel(oid)
        is_new = name not in theirs and peeled != oid and kind == "commit"
        if is_new and not history.between(repo.objects, [peeled], tips):
            found.append(_Update(name, oid, name))
    return list({one.target: one for one in found}.values())


def _objection(git: Git, remote: str, one: _Update, old: str | None) -> str:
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


def _settle(git: Git, remote: str, one: _Update, old: str | None) -> None:
    """Reports a ref that the remote took, and remembers it."""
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
    if copy := tracking.local_copy(repo, remote, one.target):
        repo.refs.delete(copy) if one.oid == ZERO else repo.refs.set(
            copy, one.oid, "update by push"
        )
    branch = short_ref(one.source)
    is_automatic = repo.config.flag("push.autosetupremote") and not git.words[1:]
    is_wanted = "u" in git.args or (is_automatic and not tracking.upstream(repo, branch))
    if is_wanted and all(name.startswith("refs/heads/") for name in (one.source, one.target)):
        git.say(without_login(tracking.set_upstream(repo, branch, remote, one.target)))


@subcommand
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
    url = repo.config.get(f"remote.{remote}.pushurl") or repo.config.get(
        f"remote.{remote}.url", remote
    )
    link = await Connection(Transport(git.files, url, repo.config), RECEIVE, git.warn).open()
    updates, theirs = _updates(git, words, link.refs), link.refs
    refused = {
        u.target: why for u in updates if (why := _objection(git, remote, u, theirs.get(u.target)))
    }
    sent = {
        u.target: u.oid
        for u in updates
        if u.target not in refused and theirs.get(u.target, ZERO) != u.oid
    }
    if sent and "n" not in args:
        refused |= await link.push(repo.objects, sent)
    git.note(f"To {link.url}" if sent or refused else "Everything up-to-date")
    for one in updates:
        if why := refused.get(one.target, ""):
            label = "[remote rejected]" if one.target in sent else "[rejected]"
            git.warn(f" ! {label:<17} {short_ref(one.source)} -> {short_ref(one.target)} ({why})")
        else:
            _settle(git, remote, one, theirs.get(one.target))
    if refused:
        raise error(f"failed to push some refs to '{link.url}'")
