"""/workspace beside a plain directory, with the container stopped between the phases."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness.server import checked

pytestmark = pytest.mark.container

PROBES = Path(__file__).with_name("posix_probes.py")
# docs/executions.md lists them. They concern only what was stored before the container started.
DIFFERENT = {
    "copy": {"sparse_holes"},
    "fuse": {
        *("sparse_holes", "write_through_a_hard_link"),
        *("mapping_opened_before_a_write", "links_of_a_directory"),
    },
}


def test_files_behave_as_on_disk(server, workspace, tmp_path):
    for phase in range(3):
        on_disk = json.loads(
            subprocess.check_output([sys.executable, PROBES, f"{phase}"], cwd=tmp_path)
        )
        ours = json.loads(workspace.sh(f"python3 - {phase}", stdin=PROBES.read_text()))
        checked(workspace.delete("/container"))

        different = {name for name in on_disk if ours[name] != on_disk[name]}
        assert different == (DIFFERENT[server.setup.split("-")[1]] if phase else set()), ours
