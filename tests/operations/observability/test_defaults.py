import os
import re
import subprocess
import sys
from unittest.mock import patch

import pytest

from operations.observability import startup
from telemetry import spans
from tests.parts import ROOT
from tests.replies import refusal


@pytest.mark.parametrize("path", ["/healthz", "/api/v1/nowhere", "/login", "/mcp/none"])
def test_every_reply_has_an_id_of_its_own(server, path):
    first, second = (server.api.get(server.url + path).headers["X-Request-Id"] for _ in "12")

    assert re.fullmatch("[0-9a-f]{32}", first)
    assert first != second


@pytest.mark.parametrize(
    ("given", "is_kept"),
    [(b"a-1.B_2", True), (b"a" * 65, False), (b"a b", False), (b'"', False), (b"\xe9", False)],
)
def test_a_callers_id_is_kept_if_short_and_plain(server, given, is_kept):
    reply = server.api.get("/workspaces", headers={"X-Request-Id": given})

    assert (reply.headers["X-Request-Id"] == given.decode("latin-1")) == is_kept


def test_there_are_no_metrics_without_a_token(server):
    for token in (None, server.admin_token):
        assert refusal(server.client(token).get(f"{server.url}/metrics")) == (404, "ENOENT")


def test_what_is_off_is_not_imported():
    script = """
import sys, config.urls, operations.management.commands.serve
from operations.observability import startup
startup.start("web")
assert not {"prometheus_client", "opentelemetry"} & set(sys.modules)
"""
    subprocess.run([sys.executable, ROOT / "manage.py", "shell", "-c", script], check=True)


@pytest.mark.parametrize(
    ("variable", "value", "warning"),
    [
        ("OTEL_SDK_DISABLED", "True", ""),
        ("OTEL_TRACES_EXPORTER", "none", ""),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "must be http/protobuf"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "-1", "is not valid"),
    ],
)
def test_tracing_stays_off(caplog, server, variable, value, warning):
    environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": server.url, variable: value}
    with patch.dict(os.environ, environment):
        startup.start_tracing("web")

    assert spans.tracer is None
    assert (warning in caplog.text, bool(caplog.text)) == (True, bool(warning))
