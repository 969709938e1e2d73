import re
from contextlib import closing

import pytest

from egress.authority import Authority
from isolates import files
from isolates.limits import Limits
from isolates.pool import Pool
from tests.harness.server import Server
from tests.isolates.shell.git.in_process import Shell
from tests.parts import need_program
from workspaces.store import Author, Store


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


@pytest.fixture(scope="package")
def pool():
    with closing(Pool(0)) as started:
        yield started


@pytest.fixture(scope="package")
def empty_store(tmp_path_factory):
    """Nothing is ever committed to it."""
    path = tmp_path_factory.mktemp("w") / "store"
    with closing(Store.create(path, Author("test", "test"))) as store:
        yield store


@pytest.fixture
def shell(pool, empty_store):
    need_program("git")
    with files.opened(empty_store, Limits(), writable=True, scratch=True) as (draft, view):
        yield Shell(pool, draft, view)
