"""Getting bubblewrap past Ubuntu's AppArmor rules.

Since 24.04, a user namespace has no capabilities unless a profile allows them, and since 25.04 the
profile for bwrap takes them from all that it starts. `install` loads a profile that allows
everything, and that programs keep when they start others. It attaches to a launcher, which only the
server's user may run, so the rules still hold for everyone else.
"""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from computerd import linux
from primitives.errors import DeskhandError

_LAUNCHERS = Path("/usr/local/libexec/deskhand")
_ENABLED = Path("/sys/module/apparmor/parameters/enabled")
_INSTALL = Path(__file__).with_name("install")


def launcher() -> list[str]:
    """Returns the words to put before a command. The profile passes to all that it starts."""
    path = _LAUNCHERS / f"as-{os.geteuid()}"
    return [str(path)] if os.access(path, os.X_OK) else []


def cure() -> str:
    """Says what to do about a failure of bubblewrap, where AppArmor may be its cause."""
    if not _ENABLED.exists() or not _ENABLED.read_text().startswith("Y") or _is_in_force():
        return ""
    command = f"sudo sh {shlex.quote(str(_INSTALL))} {os.geteuid()}"
    return (
        "AppArmor may be refusing its user namespace, as it does on Ubuntu. To load Deskhand's "
        f"profile, run `{command}`, or with Compose run `sudo sh computerd/apparmor/install` in "
        "the checkout."
    )


def _is_in_force() -> bool:
    """The server's Docker image has the launcher even where the host lacks the profile."""
    with suppress(DeskhandError):
        return linux.run(*launcher(), "cat", "/proc/self/attr/current").startswith("deskhand ")
    return False
