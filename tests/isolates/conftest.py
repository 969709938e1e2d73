from pathlib import Path

import pytest

from tests.harness.server import Server
from tests.parts import need_program

LIMITS = {
    "isolate_memory_bytes": "256MiB",
    "isolate_changed_entries": 3000,
    "isolate_written_bytes": "40MiB",
    "isolate_modules": 20,
    "isolate_module_bytes": "2MiB",
    "isolate_host_calls": 8000,
    "max_file_bytes": "16MiB",
    "max_workspace_bytes": "20MiB",
}


@pytest.fixture(scope="package")
def server():
    """With small limits, a trusted module, and a secret that no isolate may see."""
    need_program("redis-server")
    environment = {
        "HOST_SECRET": "must not be seen",
        "PYTHONPATH": str(Path(__file__).parent / "ws"),
    }
    with Server(environment, trusted_modules="sample=sample_module", **LIMITS) as started:
        yield started
