"""git init, config, remote and version."""

import posixpath

import regex

from isolates.git_client import VERSION
from isolates.shell import patterns
from isolates.shell.git import config, repository
from isolates.shell.git.config import Config
from isolates.shell.git.errors import GitError, error, fatal
from isolates.shell.git.invocation import Git, subcommand
from isolates.shell.git.names import is_ref_name, without_login
from isolates.shell.git.repository import Repository

_CONFIG_OPTIONS = """local get get-all get-regexp add unset unset-all replace-all l|list bool
    default= remove-section"""
_REMOTE_OPERANDS = {"add": 2, "remove": 1, "rm": 1, "rename": 2, "set-url": 2, "get-url": 1}


@subcommand("")
async def version(git: Git) -> None:
    git.print(f"git version {VERSION} (Deskhand's shell)")


@subcommand("q|quiet b|initial-branch=", most_words=1)
async def init(git: Git) -> None:
    git.files.make_directories(path := posixpath.join(".", *git.words))
    top = git.files.call("realpath", path)
    if git.files.try_stat(f"{top}/.git/HEAD"):
        git.say(f"Reinitialized existing Git repository in {top}/.git/")
        return
    branch = git.args.get("b") or git.outer_config.get("init.defaultbranch")
    repository.create(git.files, top, branch)
    git.say(f"Initialized empty Git repository in {top}/.git/")


def _read_config(git: Git) -> int:
    args = git.args
    if "local" in args:
        found = Config(config.parse(git.repo.git_dir.text("config")))
    else:
        found = git.repo.config if repository.find_top(git.files) else git.outer_config
    pairs = [(key, without_login(value)) for key, value in found.pairs]
    if "l" in args:
        git.print(*(f"{key}={value}" for key, value in pairs))
        return 0
    if "get-regexp" in args:
        pattern = regex.compile(patterns.translate(git.words[0], extended=True, by_line=False))
        values = [f"{key} {value}" for key, value in pairs if pattern.search(key)]
    else:
        wanted = config.normal(git.words[0])
        values = [value for key, value in pairs if key == wanted] or args.all("default")
        values = values if "get-all" in args else values[-1:]
    for value in values:
        git.print(str(config.is_true(value)).lower() if "bool" in args else value)
    return int(not values)


@subcommand(_CONFIG_OPTIONS, most_words=2)
async def config_(git: Git) -> int:
    args, words = git.args, git.words
    if not (words or "l" in args):
        raise GitError("usage: git config [<options>]", 129)
    if words[1:] and args.has("get", "get-all", "get-regexp", "unset", "unset-all"):
        raise args.lacks("with a pattern for values")
    if not (words[1:] or args.has("unset", "unset-all", "remove-section")):
        return _read_config(git)
    if not (top := repository.find_top(git.files)):
        raise fatal("not in a git directory")
    # The repository is not checked, so that a setting for which it is refused can be taken back.
    repo = Repository(git.files, top, {}, [])
    own = Config(config.parse(repo.git_dir.text("config")))
    if "remove-section" in args:
        if not any(key.rpartition(".")[0] == words[0] for key, _ in own.pairs):
            raise fatal(f"no such section: {words[0]}")
        repo.rename_section(words[0], None)
        return 0
    count = len(own.all(config.normal(words[0])))
    if count > 1 and not args.has("add", "replace-all", "unset-all"):
        raise GitError(f"warning: {words[0]} has multiple values", 5)
    if not words[1:]:
        repo.configure(words[0], None)
        return 0 if count else 5
    value = str(config.is_true(words[1])).lower() if "bool" in args else words[1]
    repo.edit_config(lambda text: config.with_value(text, words[0], value, add="add" in args))
    return 0


def add_remote(repo: Repository, name: str, url: str, branch: str = "*") -> None:
    repo.configure(f"remote.{name}.url", url)
    repo.configure(f"remote.{name}.fetch", f"+refs/heads/{branch}:refs/remotes/{name}/{branch}")


def _move_remote(repo: Repository, old: str, new: str | None) -> None:
    """A new name of None removes the remote."""
    before, after = f"refs/remotes/{old}/", f"refs/remotes/{new}/"
    targets = {name: repo.refs.follow(name) for name in repo.refs.below(before[:-1])}
    for name, target in targets.items():
        if new and name == target:
            repo.refs.rename(name, name.replace(before, after, 1))
            continue
        repo.refs.delete(name)
        if new:
            repo.refs.point(name.replace(before, after, 1), target.replace(before, after, 1))
    for key, value in repo.config.pairs:
        if key.startswith("branch.") and key.endswith(".remote") and value == old:
            repo.configure(key, new)
            if not new:
                repo.configure(key.removesuffix("remote") + "merge", None)
    repo.rename_section(f"remote.{old}", new and f"remote.{new}")
    if new:
        repo.edit_config(lambda text: text.replace(f":{before}", f":{after}"))


@subcommand("v|verbose")
async def remote(git: Git) -> None:
    repo, known = git.repo, git.repo.config.remotes
    if not git.words:
        for name in known:
            url = without_login(repo.config.get(f"remote.{name}.url"))
            pushed = without_login(repo.config.get(f"remote.{name}.pushurl", url))
            verbose = f"{name}\t{url} (fetch)\n{name}\t{pushed} (push)"
            git.print(verbose if "v" in git.args else name)
        return
    if _REMOTE_OPERANDS.get(git.words[0]) != len(git.words) - 1:
        raise git.args.lacks(git.words[0])
    action, name, *rest = git.words
    if action != "add" and name not in known:
        raise error(f"No such remote: '{name}'", 2)
    if new := {"add": name, "rename": "".join(rest)}.get(action):
        if new in known:
            raise error(f"remote {new} already exists.", 3)
        if not is_ref_name(f"refs/remotes/{new}/a"):
            raise fatal(f"'{new}' is not a valid remote name")
    if action == "add":
        add_remote(repo, name, rest[0])
    elif action == "set-url":
        repo.configure(f"remote.{name}.url", rest[0])
    elif action == "get-url":
        git.print(without_login(repo.config.get(f"remote.{name}.url")))
    else:
        _move_remote(repo, name, new)
