"""A workspace may be the home directory too, and is then mounted a second time.

A link would not do: `find`, `du` and `tar` would see the link, and nothing below it.
"""

from __future__ import annotations

import os

USER_HOME = "/home/user"
ROOT_HOME = "/root"
# What programs keep for themselves stays out of the workspace's history.
_ENVIRONMENT = {
    "HOME": USER_HOME,
    "HISTFILE": f"{ROOT_HOME}/.bash_history",
    "IPYTHONDIR": f"{ROOT_HOME}/.ipython",
    "MPLCONFIGDIR": f"{ROOT_HOME}/.cache/matplotlib",
    "npm_config_cache": f"{ROOT_HOME}/.npm",
    "XDG_CACHE_HOME": f"{ROOT_HOME}/.cache",
    "XDG_DATA_HOME": f"{ROOT_HOME}/.local/share",
    "XDG_STATE_HOME": f"{ROOT_HOME}/.local/state",
}


def enter(workspace: str) -> None:
    """Makes it the home of this process and its commands, if the runtime has mounted it."""
    if os.path.ismount(USER_HOME) and os.path.samefile(USER_HOME, workspace):
        os.environ.update(_ENVIRONMENT)


def is_entered() -> bool:
    return os.environ.get("HOME") == USER_HOME
