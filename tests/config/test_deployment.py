"""The settings for production, as docs/guides/production.md gives them."""

import re
import subprocess
import sys

import httpx
import pytest

from tests.harness.http import DIRECT
from tests.harness.server import Server
from tests.parts import ROOT

PROXIED = {"Host": "deskhand.example.com", "X-Forwarded-Proto": "https"}


def documented():
    page = (ROOT / "docs" / "guides" / "production.md").read_text()
    block = re.search(r"## Settings for production\n.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    return dict(line.split("=", 1) for line in block.splitlines())


def check(folder, settings):
    server = Server(settings, data_dir=folder)
    server.folder.rmdir()
    command = [sys.executable, ROOT / "manage.py", "check", "--deploy", "--fail-level", "DEBUG"]
    done = subprocess.run(command, env=server.environment, capture_output=True, text=True)
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def server():
    with Server(documented(), metrics_token="scrape", isolate_spares=1) as started:
        yield started


def ask(server, method, path, **headers):
    return httpx.request(method, server.url + path, headers=headers, **DIRECT)


def test_the_documented_settings_pass_djangos_checks(tmp_path):
    assert check(tmp_path, documented()) == "System check identified no issues (0 silenced).\n"


def test_https_alone_brings_neither_a_redirect_nor_hsts(tmp_path):
    found = re.findall(r"security\.W\d+", check(tmp_path, {"DESKHAND_HTTPS": "true"}))

    assert found == ["security.W004", "security.W008"]


def test_a_redirect_that_could_only_loop_is_refused(tmp_path):
    said = check(tmp_path, documented() | {"DESKHAND_HTTPS": "false"})

    assert "DESKHAND_HTTPS_REDIRECT needs DESKHAND_HTTPS=true" in said


def test_a_page_by_plain_http_is_sent_to_the_public_address(server):
    plain, secure = (ask(server, "GET", "/login?next=/", **more) for more in ({}, PROXIED))

    assert plain.headers["Location"] == "https://deskhand.example.com/login?next=/"
    assert secure.status_code == 200
    assert secure.headers["Strict-Transport-Security"].startswith("max-age=31536000;")
    assert "Secure" in secure.headers["Set-Cookie"]


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/healthz"),
        ("GET", "/metrics"),
        ("POST", "/cluster/call"),
        ("GET", "/api/v1/workspaces"),
        ("POST", "/mcp/project"),
        ("GET", "/git/a/b.git/info/refs"),
    ],
)
def test_programs_get_the_same_answer_by_plain_http(server, method, path):
    token = {"Authorization": "Bearer scrape"}
    plain, secure = (ask(server, method, path, **token, **more) for more in ({}, PROXIED))

    assert (plain.status_code, plain.is_redirect) == (secure.status_code, False)
