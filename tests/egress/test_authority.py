import ssl

import pytest

from egress import authority
from primitives.errors import DeskhandError

PEM = authority.Authority(authority.Authority.generate()).certificate


@pytest.fixture
def roots_from(settings, tmp_path):
    def read(data):
        settings.EGRESS_CA_FILES = [str(path := tmp_path / "my root.crt")]
        if data is not None:
            path.write_bytes(data)
        return authority.extra_roots.__wrapped__()

    return read


@pytest.mark.parametrize(
    "saved",
    [
        PEM.rstrip(),
        b"\xef\xbb\xbf" + PEM.replace(b"\n", b"\r\n"),
        b"Subject: caf\xe9\n" + PEM,
        PEM.decode().encode("utf-16"),
        ssl.PEM_cert_to_DER_cert(PEM.decode()),
    ],
    ids=["bare", "windows", "with text", "utf-16", "der"],
)
def test_a_root_is_read_however_it_was_saved(roots_from, saved):
    assert roots_from(saved) == PEM


@pytest.mark.parametrize(
    ("saved", "problem"),
    [(None, "No such file"), (b"", "no certificate"), (PEM[:200], "no certificate")],
    ids=["missing", "empty", "cut"],
)
def test_a_file_that_is_no_root_is_named(roots_from, saved, problem):
    with pytest.raises(
        DeskhandError, match=f"DESKHAND_EGRESS_CA_FILES: .*my root.crt: .*{problem}"
    ):
        roots_from(saved)


def test_a_container_gets_no_key():
    roots = authority.trusted_by_containers()

    assert (authority.gateway_ca().certificate.decode() in roots, "PRIVATE" in roots) == (
        True,
        False,
    )
