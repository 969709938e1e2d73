import subprocess

import pytest

from tests.client_ts.package import PACKAGE
from tests.parts import need, need_program


@pytest.fixture(scope="session")
def tarball(tmp_path_factory):
    """Packing also compiles the package and its tests into `dist`."""
    npm, folder = need_program("npm"), tmp_path_factory.mktemp("packed")
    is_set_up = (PACKAGE / "node_modules").exists()
    need(None if is_set_up else "client-ts is not set up, which takes Node 20 or later")
    subprocess.run([npm, "pack", "--pack-destination", folder], cwd=PACKAGE, check=True)
    (packed,) = folder.glob("*.tgz")
    return packed


@pytest.fixture
def server(container_server, tarball):
    return container_server
