"""Whatever verifies a server trusts a CA as openssl makes it, also with Python 3.13's defaults.
Redis and S3 have tests of their own."""

import asyncio
import socket
import ssl
import threading
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from websockets.sync.server import serve

from cluster import calls, node_tls
from cluster.models import Node
from deskhand import AsyncDeskhand, Deskhand, DeskhandError
from egress import authority
from primitives import errors
from telemetry.otel import Tracer
from tests.egress.live.origins import Listener, Web
from tests.harness.certificates import make_certificates
from tests.harness.collector import Collector

pytestmark = pytest.mark.usefixtures("strict_python")


class _Api(Web):
    def answer(self):
        self.read_body()
        self.reply(b'{"results": [], "next": null, "result": "heard"}')


@pytest.fixture(scope="module")
def port(certificates):
    with closing(Listener(0, _Api, certificates.serving(), "127.0.0.1")) as listener:
        yield listener.server_address[1]


@pytest.fixture
def trust(monkeypatch):
    def add(ca):
        monkeypatch.setenv("SSL_CERT_FILE", ca)
        node_tls.verifying.cache_clear()

    monkeypatch.setenv("no_proxy", "*")
    yield add
    node_tls.verifying.cache_clear()


def shake_hands(context, port, name="127.0.0.1"):
    with (
        socket.create_connection(("127.0.0.1", port)) as plain,
        context.wrap_socket(plain, server_hostname=name) as secured,
    ):
        return secured.getpeercert()


def test_the_gateway_trusts_it_for_the_names_that_it_has_signed(certificates, port, monkeypatch):
    with pytest.raises(ssl.SSLCertVerificationError):  # Or these tests would show nothing.
        shake_hands(ssl.create_default_context(cafile=certificates.ca), port)
    with pytest.raises(ssl.SSLCertVerificationError, match="issuer"):
        shake_hands(authority.verifying.__wrapped__(), port)
    monkeypatch.setattr(authority, "extra_roots", Path(certificates.ca).read_bytes)
    context = authority.verifying.__wrapped__()

    assert shake_hands(context, port)["subjectAltName"] == (("IP Address", "127.0.0.1"),)
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        shake_hands(context, port, "another.test")


@pytest.mark.parametrize("name", ["a.test", "127.0.0.1", f"{'long' * 15}.{'long' * 15}.test"])
def test_the_gateways_own_certificates_pass_the_strict_checks(name):
    strict = ssl.create_default_context(cadata=authority.gateway_ca().certificate.decode())
    with closing(Listener(0, _Api, authority.serving(name), "127.0.0.1")) as listener:
        ((_, named),) = shake_hands(strict, listener.server_address[1], name)["subjectAltName"]

    assert named == name


def test_the_clients_trust_it_and_no_other(certificates, port, trust, tmp_path):
    async def listed():
        async with AsyncDeskhand(url, "token", retries=0) as client:
            return await client.tools()

    url = f"https://127.0.0.1:{port}"
    trust(certificates.ca)
    with Deskhand(url, "token", retries=0) as client:
        assert client.tools() == asyncio.run(listed()) == []
    trust(make_certificates(tmp_path).ca)
    with pytest.raises(DeskhandError, match="CERTIFICATE_VERIFY_FAILED"):
        asyncio.run(listed())


def test_the_clients_websockets_trust_it(certificates, trust):
    async def greeting(url):
        async with (
            AsyncDeskhand(url, "token") as client,
            await client._http.connect("/", {}) as peer,
        ):
            return await peer.recv()

    trust(certificates.ca)
    with serve(lambda peer: peer.send("hi"), "127.0.0.1", 0, ssl=certificates.serving()) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        assert asyncio.run(greeting(f"https://127.0.0.1:{server.socket.getsockname()[1]}")) == "hi"


def test_a_node_trusts_it_and_no_other(certificates, port, trust, tmp_path):
    node = Node(id=uuid.uuid4(), url=f"https://127.0.0.1:{port}")
    function = next(iter(calls.remote_functions.values()))
    trust(certificates.ca)

    assert calls.call(node, function, ()) == "heard"
    trust(make_certificates(tmp_path).ca)
    with pytest.raises(errors.DeskhandError, match="does not answer"):
        calls.call(node, function, ())


def test_spans_reach_a_collector_that_it_has_signed(certificates, monkeypatch):
    """urllib3 goes by Python's version, so only a real 3.13 is strict here."""
    with Collector(certificates.serving()) as collector:
        for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):  # requests would prefer these.
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", certificates.ca)
        (tracer := Tracer("test")).start("work", "internal", {}, None).end()
        tracer._provider.shutdown()

    assert [span.name for span in collector.spans] == ["work"]
