"""What of an agent's work local programs are spared: links that lead out of the folder, and git
files that do so or name commands. The mount's `noexec` covers hooks and other programs."""

import asyncio
import errno
import re
import shutil
from subprocess import DEVNULL, PIPE

from deskhand.fuse.contents import Contents
from deskhand.fuse.tree import Node

_GIT = shutil.which("git")  # Once mounted, a search of PATH might lead to this very process.
_GIT_FILE_BYTES = 1 << 20
_CONFIGS = ("config", "config.worktree")
_PLAIN_SETTING = re.compile(
    r"""core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|autocrlf
        |precomposeunicode|eol|safecrlf|quotepath|sparsecheckout(cone)?|checkstat|trustctime
        |untrackedcache|preloadindex)
    |extensions\.(objectformat|refstorage|worktreeconfig|relativeworktrees)
    |user\.(name|email)|init\.defaultbranch|pull\.(rebase|ff)|push\.(default|autosetupremote)
    |fetch\.prune|gc\.auto|index\.(sparse|version)|lfs\.repositoryformatversion|(advice|color)\..+
    |remote\..+\.(url|pushurl|fetch|push|tagopt|prune|mirror|gh-resolved)
    |branch\..+\.(remote|pushremote|merge|rebase|description|vscode-merge-base)
    |submodule\.(.+\.)?(url|active|branch)""",
    re.VERBOSE,
)


def _stays_inside(directory: Node, target: str) -> bool:
    """A `..` after a name is refused, because that name may be a link to anywhere inside."""
    steps = [step for step in target.split("/") if step not in ("", ".")]
    while steps[:1] == [".."] and directory.parent:
        directory, steps = directory.parent, steps[1:]
    return not target.startswith("/") and ".." not in steps


def _refusal(why: str) -> OSError:
    return OSError(errno.EACCES, f"{why} If you trust the workspace, mount it with --trust.")


def local_target(link: Node, *, is_trusted: bool) -> str:
    """Returns a link's target, in which /workspace means the mounted folder."""
    target = link.target
    if f"{target}/".startswith("/workspace/"):
        below = target.removeprefix("/workspace").lstrip("/")
        target = "../" * link.path.count("/") + below or "."
    if not is_trusted and not _stays_inside(link.parent or link, target):
        raise _refusal(f"The link may lead out of the folder, to {link.target}.")
    if not is_trusted and is_git_setting(link) and link.name != ".git":
        raise _refusal("Git would take its settings from a link.")
    return target


def is_git_setting(node: Node) -> bool:
    """Git takes any directory for a repository if it has the right names in it."""
    if node.name in (*_CONFIGS, "commondir") and node.parent:
        return node.parent.was_repository or ".git" in node.path.split("/")
    return node.name == ".git" or f"/{node.path}".endswith("/info/alternates")


async def check_git_file(node: Node, contents: Contents) -> None:
    if node.size > _GIT_FILE_BYTES:
        raise _refusal("It steers git, and is too large to check.")
    text = await contents.read(node, 0, node.size)
    if node.name in _CONFIGS:
        await _check_config(node, text)
        return
    # These files name other repositories, which might be the person's own.
    start = node.parent or node
    if node.name == "alternates":
        start = start.parent or start
    places = text.decode(errors="replace").removeprefix("gitdir: ").rstrip("\r\n")
    if not all(_is_inner_path(start, place) for place in (places, *places.split("\n"))):
        raise _refusal("It may lead git out of the folder.")


def _is_inner_path(directory: Node, path: str) -> bool:
    """Git also expands a path, unquotes it, and ends it at a NUL."""
    is_literal = not path.startswith(("~", "%(", '"')) and "\0" not in path
    return is_literal and _stays_inside(directory, path)


async def _check_config(node: Node, text: bytes) -> None:
    """Git itself parses the file, so no spelling can mean one thing here and another there."""
    if not _GIT:  # An editor may still have a git of its own.
        raise _refusal("Git's settings could not be checked, since git is not installed.")
    command = _GIT, "config", "--file=-", "--no-includes", "--list", "--null"
    process = await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, cwd="/"
    )
    listed, _ = await process.communicate(text)
    if process.returncode:
        raise _refusal("Git's settings could not be checked.")
    for setting in listed.decode(errors="replace").split("\0")[:-1]:
        name, _, value = setting.partition("\n")
        if not _is_plain(name, value, node):
            raise _refusal(f"Git's setting {name} is not known to be safe.")


def _is_plain(name: str, value: str, config: Node) -> bool:
    if name == "core.worktree":
        return _is_inner_path(config.parent or config, value)
    if name == "core.hookspath":  # Hooks cannot run from inside the folder.
        return ".." not in value and _is_inner_path(config, value)
    return bool(_PLAIN_SETTING.fullmatch(name))
