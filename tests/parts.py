"""The real parts that tests need. A missing one fails the run in CI, and skips elsewhere."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
NOBODY = 65534


def need(reason_missing):
    if reason_missing:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason_missing)


def need_program(name):
    found = shutil.which(name) or shutil.which(name, path=ROOT / ".tools" / "uv" / "bin")
    need(None if found else f"{name} is not installed")
    return found


def need_root():
    need(None if os.geteuid() == 0 else "this needs root")


def install(requirement, folder):
    """Installs outside the checkout, for any user, and returns the `deskhand` command."""
    uv = need_program("uv")
    system = "/usr/bin/python3"  # The tests' own Python may be where only root can read it.
    is_recent = os.path.exists(system) and not subprocess.call(
        [system, "-c", "import sys; sys.exit(sys.version_info < (3, 11))"]
    )
    python = system if is_recent else sys.executable
    subprocess.run([uv, "venv", "-q", "--python", python, folder], check=True, cwd="/")
    command = [uv, "pip", "install", "-q", "--compile-bytecode", "--python", folder, requirement]
    subprocess.run(command, check=True, cwd="/")
    return str(folder / "bin" / "deskhand")
