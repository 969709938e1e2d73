import re

import pytest

from egress.authority import Authority
from tests.harness.server import Server
from tests.parts import need_program


@pytest.fixture(scope="package")
def authority_pem():
    return Authority.generate()


@pytest.fixture(scope="package")
def server(tmp_path_factory, authority_pem):
    """It trusts the authority that the tests' HTTPS server uses."""
    need_program("redis-server")
    need_program("git")
    root = tmp_path_factory.mktemp("trust") / "root.pem"
    root.write_bytes(re.search(rb"(?s)-+BEGIN CERTIFICATE.*END CERTIFICATE-+\n", authority_pem)[0])
    with Server({"SSL_CERT_FILE": str(root)}) as started:
        yield started
