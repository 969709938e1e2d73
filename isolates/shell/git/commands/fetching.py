"""git clone, fetch and pull."""

import re
from typing import NamedTuple

from isolates.git_client import UPLOAD
from isolates.shell.errors import FileError, Unsupported
from isolates.shell.git import checkout, config, history, repository, tracking
from isolates.shell.git.commands import merge
from isolates.shell.git.commands.settings import add_remote
from isolates.shell.git.errors import GitError, fatal
from isolates.shell.git.invocation import Git, subcommand
from isolates.shell.git.names import is_ref_name, short_ref
from isolates.shell.git.objects import ID, Id
from isolates.shell.git.refs import SEARCH
from isolates.shell.git.remote import Remote
from isolates.shell.git.repository import Repository
from isolates.shell.git.tracking import Refspec

TRANSFER = "q|quiet progress no-progress"  # Every command that reaches a remote has these options.
_CLONE = "depth= b|branch= o|origin= single-branch no-single-branch no-tags n|no-checkout"
_ALL_DEPTHS = 2**31 - 1
_TAGS = "refs/tags/"


class _Fetched(NamedTuple):
    name: str
    oid: Id
    target: str  # It is empty if the ref goes only to FETCH_HEAD.
    is_forced: bool = False
    is_for_merge: bool = False

    def described(self, url: str) -> str:
        url = url.rstrip("/").removesuffix(".git")
        kind = {"refs/heads": "branch ", "refs/tags/": "tag "}.get(self.name[:10], "")
        name = short_ref(self.name) if kind else self.name
        return url if self.name == "HEAD" else f"{kind}'{name}' of {url}"


def default_remote(repo: Repository) -> str:
    only = repo.config.remotes[0] if len(repo.config.remotes) == 1 else "origin"
    return repo.config.get(f"branch.{repo.branch}.remote", only)


def _selected(
    repo: Repository, remote: str, refs: dict[str, Id], words: list[str]
) -> list[_Fetched]:
    found, merged = [], repo.config.get(f"branch.{repo.branch}.merge")
    is_upstream = repo.config.get(f"branch.{repo.branch}.remote") == remote
    configured = tracking.refspecs(repo, remote)
    given = [*map(Refspec.parse, words or ["HEAD"] * (not configured))]
    for spec in given or configured:
        if "*" in spec.source:
            pairs = [(name, target) for name in refs if (target := spec.map(name)) is not None]
        else:
            candidates = (rule.format(spec.source or "HEAD") for rule in SEARCH)
            names = [name for name in candidates if name in refs]
            if not (names or ID.fullmatch(spec.source)):
                raise fatal(f"couldn't find remote ref {spec.source}")
            is_short = spec.target and not spec.target.startswith("refs/")
            pairs = [((*names, spec.source)[0], "refs/heads/" * bool(is_short) + spec.target)]
        for name, target in pairs:
            is_for_merge = "*" not in spec.source if given else is_upstream and name == merged
            oid = refs.get(name) or Id(name.encode())
            found.append(_Fetched(name, oid, target, spec.is_forced, is_for_merge))
    for one in list(found) if given else ():
        if copy := tracking.local_copy(repo, remote, one.name):
            found.append(_Fetched(one.name, one.oid, copy, True))
    return found


def _tags(server: Remote) -> list[_Fetched]:
    return [_Fetched(ref, oid, ref) for ref, oid in server.refs.items() if ref.startswith(_TAGS)]


async def _follow_tags(repo: Repository, server: Remote, have: list[Id]) -> list[_Fetched]:
    """Fetches the new tags that point into the history that is here."""
    known = repo.refs.below("refs/tags")
    new = (tag for tag in _tags(server) if tag.name not in known)
    found = [tag for tag in new if server.peeled.get(tag.name, tag.oid) in repo.objects]
    await server.fetch(repo.objects, [tag.oid for tag in found], have, 0)
    return found


def _update(git: Git, one: _Fetched) -> tuple[str, bool]:
    """Returns the line to report, and whether the update was accepted."""
    repo, old, short = git.repo, git.repo.refs.get(one.target), git.repo.objects.short
    if old == one.oid:
        return "", True
    is_tag, is_forced = one.target.startswith(_TAGS), one.is_forced or "f" in git.args
    if not old:
        summary, why = f"* [new {'tag' if is_tag else 'branch'}]", "storing head"
    elif not is_tag and history.is_ancestor(repo.objects, old, one.oid):
        summary, why = f"  {short(old)}..{short(one.oid)}", "fast-forward"
    elif is_forced:
        summary, why = f"+ {short(old)}...{short(one.oid)}", "forced-update"
    else:
        summary, why = "! [rejected]", ""
    if why:
        repo.refs.set(one.target, one.oid, f"{git.command}: {why}")
    return f" {summary:<19} {short_ref(one.name):<10} -> {short_ref(one.target)}", bool(why)


def _prune(git: Git, remote: str, server: Remote) -> None:
    repo = git.repo
    for name in repo.refs.below("refs/remotes"):
        origin = tracking.origin_of(repo, name)
        is_gone = origin and origin[0] == remote and origin[1] not in server.refs
        if is_gone and repo.refs.follow(name) == name:
            repo.refs.delete(name)
            git.note(f" - [deleted]         (none)     -> {short_ref(name)}")


async def _fetch(git: Git, remote: str, words: list[str]) -> list[tuple[Id, str]]:
    """Returns the commits to merge, each with a description."""
    args, repo = git.args, git.repo
    if "unshallow" in args and not repo.objects.shallow:
        raise fatal("--unshallow on a complete repository does not make sense")
    url = repo.config.get(f"remote.{remote}.url", remote)
    server = await Remote(git.files, url, repo.config, git.note).open(UPLOAD)
    found = _selected(repo, remote, server.refs, words)
    if "t" in args:
        found += _tags(server)
    for one in found:
        if repo.head and one.target == repo.refs.follow("HEAD"):
            raise fatal(f"refusing to fetch into branch '{one.target}' checked out at '{repo.top}'")
    have = list(repo.refs.below().values())
    depth = _ALL_DEPTHS if "unshallow" in args else args.number("depth")
    await server.fetch(repo.objects, [one.oid for one in found], have, depth)
    stores = any(":" in word for word in words) if words else any(one.target for one in found)
    if stores and not (args.has("t", "no-tags") or repo.config.get(f"remote.{remote}.tagopt")):
        found += await _follow_tags(repo, server, have + [one.oid for one in found])
    if "p" in args or repo.config.flag("fetch.prune"):
        _prune(git, remote, server)
    reports = [_update(git, one) for one in found if one.target]
    if lines := [line for line, _ in reports if line]:
        git.note("\n".join([f"From {server.url}", *lines]))
    listed: dict[str, _Fetched] = {}
    for one in found:
        listed.setdefault(one.name, one)
    heads = sorted(listed.values(), key=lambda one: not one.is_for_merge)
    rows = (
        f"{h.oid.decode()}\t{'not-for-merge' * (not h.is_for_merge)}\t{h.described(server.url)}\n"
        for h in heads
    )
    repo.git_dir.write("FETCH_HEAD", "".join(rows))
    if not all(is_accepted for _, is_accepted in reports):
        raise GitError("error: some local refs could not be updated", 1)
    return [(one.oid, one.described(server.url)) for one in heads if one.is_for_merge]


@subcommand(f"{TRANSFER} all p|prune t|tags no-tags f|force depth= unshallow")
async def fetch(git: Git) -> None:
    remotes = git.repo.config.remotes
    if "all" not in git.args and (remotes or git.words):
        remotes = git.words[:1] or [default_remote(git.repo)]
    for remote in remotes:
        git.say(*[f"Fetching {remote}"] * (len(remotes) > 1))
        await _fetch(git, remote, git.words[1:])


@subcommand(f"{TRANSFER} {merge.OPTIONS} no-rebase p|prune t|tags", most_words=2)
async def pull(git: Git) -> int:
    args, repo = git.args, git.repo
    merge.require_idle(git)
    rebase = "false" if "no-rebase" in args else repo.config.get("pull.rebase")
    if config.is_true(rebase):
        raise Unsupported("git's setting pull.rebase")
    remote = git.words[0] if git.words else default_remote(repo)
    try:
        heads = await _fetch(git, remote, git.words[1:]) if git.words or repo.config.remotes else []
    except GitError as problem:
        raise GitError(str(problem), 1) from None
    if not heads:
        raise GitError("There is no tracking information for the current branch. Name a branch.", 1)
    other, head = git.revisions.get(heads[0][0].decode()), repo.head
    has_chosen = rebase or args.has("ff", "no-ff", "ff-only") or repo.config.get("pull.ff")
    bases = history.merge_bases(repo.objects, [head], other) if head and not has_chosen else [other]
    if bases not in ([head], [other]):
        advice = "--no-rebase or --ff-only"
        raise fatal(f"Need to specify how to reconcile divergent branches: {advice}.")
    return merge.join(git, other, other.decode(), heads[0][1], "pull")


async def _populate(git: Git, repo: Repository, server: Remote) -> None:
    args, remote = git.args, git.args.get("o", "origin")
    candidates = (f"refs/{kind}/{args.get('b')}" for kind in ("heads", "tags"))
    names = [name for name in candidates if name in server.refs]
    if "b" in args and not names:
        raise fatal(f"Remote branch {args.get('b')} not found in upstream {remote}")
    start = names[0] if names else server.head or "HEAD"
    is_branch = start.startswith("refs/heads/")
    is_single = args.has("depth", "single-branch") and "no-single-branch" not in args
    add_remote(repo, remote, git.words[0], short_ref(start) if is_single and is_branch else "*")
    if is_single and start.startswith(_TAGS):
        repo.configure(f"remote.{remote}.fetch", f"+{start}:{start}")
    if "no-tags" in args:
        repo.configure(f"remote.{remote}.tagopt", "--no-tags")
    copies = {name: tracking.local_copy(repo, remote, name) for name in server.refs}
    if not (is_single or "no-tags" in args):
        copies |= {name: name for name in server.refs if name.startswith(_TAGS)}
    refs = {copy: server.refs[name] for name, copy in copies.items() if copy and is_ref_name(copy)}
    wants = [*refs.values(), *filter(None, [server.refs.get(start)])]
    await server.fetch(repo.objects, wants, [], args.number("depth"))
    if is_single and "no-tags" not in args:
        refs |= {one.name: one.oid for one in await _follow_tags(repo, server, wants)}
    repo.refs.pack(refs)
    why = f"clone: from {server.url}"
    if copy := copies.get(server.head or ""):
        repo.refs.point(f"refs/remotes/{remote}/HEAD", copy, why)
    if is_branch:
        repo.refs.point("HEAD", start)
    if is_branch or not server.refs:
        tracking.set_upstream(repo, repo.branch or "", remote, repo.refs.follow("HEAD"))
    if start not in server.refs:
        git.warn("warning: You appear to have cloned an empty repository, or one without a HEAD.")
        return
    oid = repo.objects.peel(server.refs[start])[1].id
    repo.refs.set("HEAD", oid, why, detach=not is_branch)
    if "n" not in args:
        checkout.force(repo, repo.objects.files_of(oid))
        repo.index.save()


@subcommand(f"{TRANSFER} {_CLONE}", most_words=2)
async def clone(git: Git) -> None:
    files = git.files
    if not git.words:
        raise GitError("fatal: You must specify a repository to clone.", 129)
    server = Remote(files, git.words[0], git.outer_config, git.note)
    guess = re.sub(r"/*(\.git)?/*$", "", server.url).rpartition("/")[2].partition(":")[0]
    path = git.words[1] if git.words[1:] else guess
    if (stat := files.try_stat(path)) and (not stat.is_dir or files.scan(path)):
        raise fatal(f"destination path '{path}' already exists and is not an empty directory.")
    git.note(f"Cloning into '{path}'...")
    await server.open(UPLOAD)
    made = files.make_directories(path)
    top = files.call("realpath", path)
    try:
        repository.create(files, top, git.outer_config.get("init.defaultbranch"))
        await _populate(git, git.open(top), server)
    except (GitError, FileError, Unsupported):
        for name, stat in files.scan(top):
            files.remove(f"{top}/{name}", stat, recursive=True)
        for directory in reversed(made):
            files.call("rmdir", directory, False)
        raise
