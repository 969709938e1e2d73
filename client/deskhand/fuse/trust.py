"""What of an agent's work local programs are spared: links that lead out of the folder, and git
settings that run commands. The mount's `noexec` covers hooks and other programs."""

import asyncio
import errno
import re
import shutil
from subprocess import DEVNULL, PIPE

from deskhand.fuse.contents import Contents
from deskhand.fuse.tree import Node

_ADVICE = "If you trust the workspace, mount it with --trust."
_CONFIG_BYTES = 1 << 20
_PLAIN_SETTING = re.compile(
    r"""core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|autocrlf
        |precomposeunicode|eol|safecrlf|quotepath|sparsecheckout(cone)?|checkstat|trustctime
        |untrackedcache|preloadindex)
    |extensions\.(objectformat|refstorage|worktreeconfig|relativeworktrees)
    |user\.(name|email)|init\.defaultbranch|pull\.(rebase|ff)|push\.(default|autosetupremote)
    |fetch\.prune|gc\.auto|index\.(sparse|version)|lfs\.repositoryformatversion|(advice|color)\..+
    |remote\..+\.(url|pushurl|fetch|push|tagopt|prune|mirror|promisor|partialclonefilter|gh-resolved)
    |branch\..+\.(remote|pushremote|merge|rebase|description|vscode-merge-base)
    |submodule\.(.+\.)?(url|active|branch)""",
    re.VERBOSE,
)


def _stays_inside(directory: Node, target: str) -> bool:
    """A `..` after a name is refused, because that name may be a link to anywhere inside."""
    steps = [step for step in target.split("/") if step not in ("", ".")]
    while steps[:1] == [".."] and directory.parent:
        directory, steps = directory.parent, steps[1:]
    return not target.startswith(("/", "~", "%(")) and ".." not in steps


def local_target(link: Node, *, is_trusted: bool) -> str:
    """Returns a link's target, in which /workspace means the mounted folder."""
    target = link.target
    if f"{target}/".startswith("/workspace/"):
        below = target.removeprefix("/workspace").lstrip("/")
        target = "../" * link.path.count("/") + below or "."
    if is_trusted or _stays_inside(link.parent or link, f"./{target}" if target[0] != "/" else "/"):
        return target
    raise OSError(errno.EACCES, f"The link may lead out of the folder, to {target}. {_ADVICE}")


def is_git_config(node: Node) -> bool:
    """Git takes any directory for a repository if it has the right names in it."""
    if node.name not in ("config", "config.worktree") or not node.parent:
        return False
    return node.parent.was_repository or ".git" in node.path.split("/")


def refuse_linked_config(link: Node) -> None:
    if is_git_config(link):
        raise OSError(errno.EACCES, f"Git's settings are a link. {_ADVICE}")


async def require_plain_config(node: Node, contents: Contents) -> None:
    """Git itself parses the file, so no spelling can mean one thing here and another there."""
    if not (git := shutil.which("git")):
        return
    command = git, "config", "--file=-", "--no-includes", "--list", "--null"
    text = await contents.read(node, 0, _CONFIG_BYTES)
    process = await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, cwd="/"
    )
    listed, _ = await process.communicate(text)
    if process.returncode or node.size > _CONFIG_BYTES:
        raise OSError(errno.EACCES, f"Git's settings cannot be checked. {_ADVICE}")
    for setting in listed.decode(errors="replace").split("\0")[:-1]:
        name, _, value = setting.partition("\n")
        if not _is_plain(name, value, node):
            raise OSError(errno.EACCES, f"Git's setting {name} is not known to be safe. {_ADVICE}")


def _is_plain(name: str, value: str, config: Node) -> bool:
    if name == "core.worktree":
        return _stays_inside(config.parent or config, value)
    if name == "core.hookspath":  # Hooks cannot run from inside the folder.
        return ".." not in value and _stays_inside(config, value)
    return bool(_PLAIN_SETTING.fullmatch(name))
