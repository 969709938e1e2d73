"""Running what a user would, against a test's server."""

import os
import subprocess
import sys
from pathlib import Path

from tests.parts import ROOT


def run(server, *command, cwd=ROOT, token=None):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    settings = {"DESKHAND_URL": server.url, "DESKHAND_TOKEN": token or server.admin_token}
    done = subprocess.run(
        command,
        cwd=cwd,
        env={"PATH": path, "LANG": "C.UTF-8", **settings},
        input="",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def example(server, name, *arguments):
    return run(server, "python", f"examples/{name}.py", *arguments)
