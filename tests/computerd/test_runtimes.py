import subprocess
import sys

_PODMAN = """
from computerd.runtimes.docker import Docker

class Podman(Docker):
    name = "podman"
    rank = 15
"""


def test_a_new_module_is_found_and_ranked_without_importing_docker(tmp_path):
    (tmp_path / "podman.py").write_text(_PODMAN)
    script = f"""
import sys
from computerd import runtimes
runtimes.__path__.append({str(tmp_path)!r})
print(*runtimes.discover(), "docker" in sys.modules)
"""
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert said.split() == ["docker", "podman", "bubblewrap", "False"]
