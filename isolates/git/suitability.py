"""Whether this git treats a repository as real git would.

What it is `lacking`, it refuses. A `doubt` is enough for the router to choose the container.
"""

import re
from collections.abc import Callable, Collection

from isolates.git import config
from isolates.git.errors import GitError
from isolates.git.names import without_login
from isolates.shell.curl.requests import OWN_MACHINE, Url
from isolates.shell.nodes import UNKNOWN
from workspaces.store.nodes import FILE, Node
from workspaces.store.tree import Tree

Pairs = Collection[tuple[str, str]]
_SMALL_BYTES = 1 << 16
_MOST_INDEX_BYTES = 4 << 20  # About 40,000 files.
_MOST_PACK_BYTES = 128 << 20
_STATES = {
    "commondir": "linked work trees",
    "worktrees": "linked work trees",
    "modules": "submodules",
    "rebase-merge": "rebases, and one is under way",
    "rebase-apply": "rebases, and one is under way",
    "sequencer": "cherry-picks, and one is under way",
    "CHERRY_PICK_HEAD": "cherry-picks, and one is under way",
    "REVERT_HEAD": "reverts, and one is under way",
    "BISECT_LOG": "bisections, and one is under way",
}
# Settings that are honoured, or that change nothing here. Each is matched as key=value.
_UNDERSTOOD = re.compile(
    r"""(?:(?:user|author|committer)\.\w+ | init\.defaultbranch | remote\..+\.(?:url|pushurl|fetch)
      | branch\..+\.(?:remote|merge|description|vscode-merge-base) | pull\.(?:ff|rebase) | merge\.ff
      | fetch\.prune | push\.autosetupremote | http\.(?:extraheader|postbuffer|version)
      | core\.(?:filemode|quotepath|pager|editor|hookspath|compression|precomposeunicode)
      | (?:safe|alias|gc|pack|pager|advice|credential|gui|rebase|maintenance|protocol|index)\..+)=.*
    | core\.repositoryformatversion=0 | core\.(?:logallrefupdates|symlinks)=true
    | remote\..+\.tagopt=--no-tags | push\.default=(?:simple|current|upstream)
    | (?:core\.(?:bare|ignorecase|autocrlf|sparsecheckout|fsmonitor)|\w+\.gpgsign)=false
    | color\.\w+=(?:auto|false|never|true) | merge\.conflictstyle=merge""",
    re.X | re.S,
)
_GITS_OWN = re.compile(
    r"(?:add|apply|attr|branch|checkout|clean|clone|color|column|commit|core|diff|extensions|feature"
    r"|fetch|filter|format|grep|http|i18n|include|includeif|init|log|mailmap|merge|notes|pretty|pull"
    r"|push|remote|remotes|rerere|stash|status|submodule|tag|transfer|url|versionsort)\."
)
_REMOTE_URL = re.compile(r"remote\..+\.(push)?url")
_VARIABLE = re.compile(
    r"GIT_(?!(?:AUTHOR|COMMITTER)_(?:NAME|EMAIL|DATE)$|(?:PAGER|EDITOR|TERMINAL_PROMPT)$)"
    r"(?:DIR|WORK_TREE|\w*INDEX\w*|CONFIG\w*|\w*OBJECT\w*|COMMON_DIR|NAMESPACE|CEILING\w+|\w+_PATHSPECS"
    r"|EXTERNAL_DIFF|DIFF_OPTS|TEMPLATE_DIR|DEFAULT_HASH|ASKPASS|SSL_\w+|TRACE\w*|REFLOG_ACTION"
    r"|\w+_FILE|MERGE_\w+|ALLOW_PROTOCOL)"
)
_PLAIN_ATTRIBUTE = re.compile(
    r"[-!]?(?:text|binary|whitespace|linguist-[\w-]+|export-\w+)(?:=.*)?|eol=(?:cr)?lf|-?diff|-merge"
)


def steers_git(variable: str) -> bool:
    """Whether real git heeds a variable that this one does not."""
    return bool(_VARIABLE.fullmatch(variable))


def unknown_setting(pairs: Pairs) -> str:
    for key, value in pairs:
        if _GITS_OWN.match(key) and not _UNDERSTOOD.fullmatch(f"{key}={value}"):
            return f"git's setting {without_login(key)[:60]}"
    return ""


def lacking(names: Collection[str], pairs: Pairs, read: Callable[[str], str]) -> str:
    """`names` are those in .git, and `read` gives the text of a file there."""
    for name in _STATES.keys() & set(names):
        return f"git's {_STATES[name]}"
    if read("objects/info/alternates").strip():
        return "git's alternates"
    urls = [key for key, _ in pairs if _REMOTE_URL.fullmatch(key)]
    if len(urls) > len(set(urls)):
        return "git's remotes with several URLs"
    return unknown_setting(pairs)


def url_doubt(text: str) -> str:
    if not re.match("https?://", text):
        return "a remote may not be HTTP or HTTPS"
    if re.search(r"/git/[0-9a-f]{32}/", text[:500]):  # An artifact, which the gateway serves.
        return ""
    authority = Url.parse(text).authority
    if UNKNOWN in authority or OWN_MACHINE.fullmatch(authority[:300]):
        return "a remote may be a server in the container"
    return ""


def setting_doubt(key: str, value: str) -> str:
    if key == "core.hookspath":
        return "only the container runs git's hooks"
    if key.startswith("credential.") or (key == "pull.rebase" and config.is_true(value)):
        return f"the shell lacks git's setting {without_login(key)[:60]}"
    return url_doubt(value) if _REMOTE_URL.fullmatch(key) else ""


def attributes_doubt(text: str) -> str:
    for first, *words in filter(None, map(str.split, text.split("\n"))):
        is_plain = first[0] != '"' and all(map(_PLAIN_ATTRIBUTE.fullmatch, words))
        if first[0] != "#" and not is_plain:
            return "the repository has attributes that the shell's git lacks"
    return ""


def small_text(tree: Tree, path: bytes) -> str:
    """Raises GitError for what the router will not read."""
    if (node := tree.get(path)) is None:
        return ""
    if node.kind != FILE or node.size > _SMALL_BYTES:
        raise GitError(f"{path.decode(errors='replace')} is large, or is no plain file", 1)
    return b"".join(tree.read(node)).decode(errors="surrogateescape")


def doubt(tree: Tree, folder: bytes, uses_network: bool) -> str:
    """About the stored repository whose .git is `folder`."""

    def listing(name: bytes) -> dict[str, Node]:
        node = tree.get(folder + name)
        children = tree.children(node.ino) if node and node.is_dir else ()
        return {
            n.decode("latin-1"): child for _, (n, child) in zip(range(500), children, strict=False)
        }

    def read(name: str) -> str:
        return small_text(tree, b"%s/%s" % (folder, name.encode()))

    if not (names := listing(b"")):
        return "the shell lacks git's linked work trees and submodules"
    pairs = config.parse(read("config"))
    if missing := lacking(names, pairs, read):
        return f"the shell lacks {missing}"
    if any(node.mode & 0o111 and "." not in name for name, node in listing(b"/hooks").items()):
        return "only the container runs git's hooks"
    if {"notes", "replace"} & listing(b"/refs").keys() or "grafts" in listing(b"/info"):
        return "the shell lacks git's notes and replacements"
    if any(name.startswith("sharedindex.") for name in names):
        return "the shell lacks git's split index"
    packed = sum(node.size for node in listing(b"/objects/pack").values())
    if packed > _MOST_PACK_BYTES or ("index" in names and names["index"].size > _MOST_INDEX_BYTES):
        return "the repository is too large for the shell"
    relevant = (pair for pair in pairs if uses_network or pair[0].startswith("core."))
    doubts = (setting_doubt(*pair) for pair in relevant)
    return next(filter(None, doubts), "") or attributes_doubt(read("info/attributes"))
