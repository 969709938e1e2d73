"""With `E2B_DOMAIN` alone, the SDK speaks TLS to host names."""

import asyncio
from contextlib import contextmanager, suppress

import pytest
from anyio.from_thread import start_blocking_portal
from e2b_code_interpreter import Sandbox

from tests.harness import e2b
from tests.harness.certificates import make_certificates
from tests.parts import need_program

pytestmark = pytest.mark.container


@contextmanager
def tls_proxy(certificates, port):
    """It stands in for DNS and a TLS proxy: every tunnel leads to the server."""

    async def carry(reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await writer.start_tls(certificates.serving())
        answers, requests = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(carry(reader, requests), carry(answers, writer))

    with start_blocking_portal() as portal:
        listener = portal.call(asyncio.start_server, serve, "127.0.0.1", 0)
        yield f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        portal.call(listener.close)


def test_the_domain_alone_is_enough(server, sandbox, tmp_path, monkeypatch):
    need_program("openssl")
    hosts = [f"{port}-{sandbox.sandbox_id}.localhost" for port in (49983, 49999)]
    certificates = make_certificates(tmp_path, "api.localhost", *hosts)
    monkeypatch.setenv("SSL_CERT_FILE", certificates.ca)
    monkeypatch.setenv("E2B_DOMAIN", "localhost")
    for name in ("E2B_API_URL", "E2B_SANDBOX_URL"):
        monkeypatch.delenv(name)

    with tls_proxy(certificates, server.port) as proxy:
        same = Sandbox.connect(sandbox.sandbox_id, proxy=proxy)
        same.files.write("named", "by host")
        assert same.commands.run("cat named").stdout == "by host"
        assert [one.id for one in same.list_code_contexts()] == ["default"]
    signed = same.download_url("named").removeprefix(f"https://{hosts[0]}")
    assert e2b.client(server, host=hosts[0]).get(server.url + signed).text == "by host"
