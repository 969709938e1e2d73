"""The repositories, settings and variables that this git would treat otherwise than real git."""

import re
from collections.abc import Collection, Iterable

from isolates.shell.errors import Unsupported
from isolates.shell.git.git_dir import GitDir
from isolates.shell.git.names import without_login

Pairs = Collection[tuple[str, str]]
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
# These settings are honoured, or change nothing here. Each is matched as key=value.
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


def check_variables(names: Iterable[str]) -> None:
    for name in filter(_VARIABLE.fullmatch, names):
        raise Unsupported(f"git's variable {name}")


def check_settings(pairs: Pairs) -> None:
    for key, value in pairs:
        if _GITS_OWN.match(key) and not _UNDERSTOOD.fullmatch(f"{key}={value}"):
            raise Unsupported(f"git's setting {without_login(key)[:60]}")


def check_repository(git_dir: GitDir, pairs: Pairs) -> None:
    for name in _STATES.keys() & {name for name, _ in git_dir.scan(".")}:
        raise Unsupported(f"git's {_STATES[name]}")
    if git_dir.text("objects/info/alternates").strip():
        raise Unsupported("git's alternates")
    urls = [key for key, _ in pairs if _REMOTE_URL.fullmatch(key)]
    if len(urls) > len(set(urls)):
        raise Unsupported("git's remotes with several URLs")
    check_settings(pairs)
