"""The second line of defence, tried from a process that has it and no interpreter in between."""

import json
import subprocess
import sys

import pytest

from isolates import confine
from tests.parts import need

PROBE = """
import json, os, socket, sys
from isolates import confine

def attempt(action):
    try:
        if action() == 0:  # The child of a fork.
            os._exit(0)
    except PermissionError:
        return False
    return True

kind, folder = sys.argv[1:]
confine.call_filter(kind)
confine.limit_process(1 << 30)
confine.limit_calls(kind)
actions = {
    "read": lambda: open(folder + "/there"),
    "write": lambda: open(folder + "/new", "w"),
    "remove": lambda: os.unlink(folder + "/there"),
    "socket": socket.socket,
    "fork": os.fork,
    "signal": lambda: os.kill(os.getpid(), 0),
}
print(json.dumps([name for name, action in actions.items() if attempt(action)]), flush=True)
os._exit(0)
"""


@pytest.mark.parametrize(("kind", "possible"), [("shell", []), ("javascript", ["read"])])
def test_what_a_confined_process_can_still_do(public_folder, kind, possible):
    need(None if confine.has_filters() else "libseccomp is not installed")
    folder = public_folder / f"open-{kind}"
    folder.mkdir()
    folder.chmod(0o777)
    (folder / "there").touch()

    assert (
        json.loads(subprocess.check_output([sys.executable, "-c", PROBE, kind, folder])) == possible
    )
