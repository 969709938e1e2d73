"""Both of the project's Redis clients, Celery's and the rate limit's, against Redis with TLS."""

import shutil
import subprocess

import kombu
import pytest
from django.core.exceptions import ImproperlyConfigured

from operations import environment
from tests.harness.certificates import make_certificates
from tests.harness.cluster import redis_with_tls
from tests.harness.server import Server
from tests.parts import need_program
from workspaces.quotas.windows import Windows


@pytest.fixture(scope="module")
def redis(certificates):
    """Its port, and its CA."""
    need_program("redis-server")
    (service := redis_with_tls(certificates)).start()
    yield service.port, certificates.ca
    service.stop()


@pytest.mark.usefixtures("strict_python")
@pytest.mark.parametrize(
    ("address", "has_ca", "fault"),
    [
        ("127.0.0.1:{port}", True, ""),
        ("127.0.0.1:{port}/1?ssl_ca_certs={ca}", False, ""),
        ("127.0.0.1:{port}?ssl_cert_reqs=CERT_NONE", False, ""),
        ("127.0.0.1:{port}", False, "certificate verify failed"),
        ("localhost:{port}", True, "Hostname mismatch"),
    ],
)
def test_the_certificate_and_its_name_are_checked(
    redis, monkeypatch, caplog, address, has_ca, fault
):
    monkeypatch.setenv("DESKHAND_REDIS_CA_FILE", redis[1] * has_ca)
    given = f"rediss://{address.format(port=redis[0], ca=redis[1])}"
    url, failure = environment.redis_url(given, "REDIS_CA_FILE"), ""
    try:
        with kombu.Connection(url) as broker:
            broker.ensure_connection(max_retries=0)
    except kombu.exceptions.OperationalError as error:
        failure = str(error)
    Windows(url).spend(address, 1)

    assert (bool(failure), fault in failure) == (bool(fault), True)
    assert (Windows(url).spent(address, 1), fault in caplog.text) == (not fault, True)


def test_a_certificate_of_another_ca_is_refused(redis, monkeypatch, tmp_path):
    monkeypatch.setenv("DESKHAND_REDIS_CA_FILE", make_certificates(tmp_path).ca)
    url = environment.redis_url(f"rediss://127.0.0.1:{redis[0]}", "REDIS_CA_FILE")

    refused = pytest.raises(kombu.exceptions.OperationalError, match="certificate verify failed")
    with refused, kombu.Connection(url) as broker:
        broker.ensure_connection(max_retries=0)


def test_a_missing_ca_file_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("DESKHAND_REDIS_CA_FILE", str(tmp_path / "missing"))
    with pytest.raises(ImproperlyConfigured, match="DESKHAND_REDIS_CA_FILE"):
        environment.redis_url("rediss://127.0.0.1", "REDIS_CA_FILE")


def test_a_worker_says_why_it_refuses_a_certificate(redis):
    server = Server({"REDIS_URL": f"rediss://127.0.0.1:{redis[0]}"}, isolate_spares=1)
    command = [*server.command, "serve", "--only", "worker"]
    piped = {"stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=server.environment, **piped) as worker:
        try:
            assert any("certificate verify failed" in line for line in worker.stderr)
            assert "FAULT broker       does not answer" in server.run("doctor").stdout
        finally:
            worker.kill()
            shutil.rmtree(server.folder)


@pytest.mark.thorough
def test_commands_run_through_a_redis_with_a_private_ca(redis):
    with Server({"REDIS_URL": f"rediss://127.0.0.1:{redis[0]}"}, redis_ca_file=redis[1]) as server:
        assert server.workspace().sh("echo hello", backend="shell") == "hello\n"
