"""Runs the tests of E2B's JavaScript SDKs, which set-up has installed in .tools."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.parts import ROOT, need, need_program

pytestmark = pytest.mark.container


def test_the_javascript_sdks(server, tmp_path):
    packages = ROOT / ".tools" / "e2b" / "node_modules"
    need(None if packages.exists() else "E2B's JavaScript SDKs are not installed")
    shutil.copytree(Path(__file__).with_name("javascript"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "node_modules").symlink_to(packages)
    command = [need_program("node"), "--test-reporter=tap", "sdk.test.js"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "# pass 8\n" in done.stdout
