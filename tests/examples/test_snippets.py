"""The documentation's snippets, as they are written but for the address, the token and names."""

import asyncio
import json
import re

import pytest

from computerd import linux
from egress import hosts
from tests.egress.live import packages
from tests.egress.live.internet import Internet
from tests.egress.live.origins import Listener, Web
from tests.harness.programs import run
from tests.harness.server import Workspace
from tests.parts import ROOT, need, need_program, need_root
from tests.toolkit.calling import NAMES, list_with_settings

pytestmark = pytest.mark.container

# The guides' package, repository and host are replaced by those of the tests' own internet.
STAND_INS = {
    "pip install six": "pip install greet",
    "/acme/app.git": "/acme/greet.git",
    "/acme": "/team",
    "example.com": "example.test",
}


def snippets(server, page, language, token=None):
    text = (ROOT / page).read_text().replace("http://127.0.0.1:8000", server.url)
    text = text.replace("dh_...", token or server.admin_token)
    for name, stand_in in STAND_INS.items():
        text = text.replace(name, stand_in)
    return re.findall(rf"(?s)```{language}\n(.*?)```", text)


@pytest.fixture
def internet(tmp_path):
    need_root()
    need_program("dpkg-deb")
    need(None if linux.which("ip") else "iproute2 is not installed")
    packages.publish(tmp_path)
    packages.mirror(tmp_path / "sites" / f"{hosts.SERVER}:3141")
    with Internet(tmp_path) as made, made.home.entered():
        made.keep(Listener(3141, Web, None, "127.0.0.1", heard=[], sites=tmp_path / "sites"))
        yield made


@pytest.fixture
def online_server(internet, make_server):
    made = internet.connect(make_server("bubblewrap-fuse"))
    made.environment["SSL_CERT_FILE"] = str(internet.root)
    with made:
        yield made


def test_the_readme(container_server):
    make, *scripts = snippets(container_server, "README.md", "sh")
    printed = run(container_server, "bash", "-ec", "\n".join(scripts), cwd=ROOT)

    assert re.findall(r"(?m)^make (\w+)", make) == ["run", "test"]
    assert all(text in printed for text in ("+++ b/version.txt", "+Python 3.", "1 deleted"))
    assert printed.split()[-1] == "/home/user"


def test_the_page_on_e2b(container_server):
    variables = snippets(container_server, "docs/e2b.md", "sh")[0]
    (script,) = snippets(container_server, "docs/e2b.md", "python")
    printed = run(container_server, "bash", "-ec", f'{variables}python -c "$0"', script).split()

    assert printed[0] == "42"
    container_server.api.delete(f"/workspaces/{printed[-1]}").raise_for_status()


def test_the_tutorial_and_the_guides_in_order(online_server, internet, tmp_path):
    server, token = online_server, online_server.token("read,write,exec,manage")
    pages = ["tutorial", "guides/connect", "guides/network", "guides/review"]
    steps = [step for page in pages for step in snippets(server, f"docs/{page}.md", "sh", token)]
    # `deskhand token create` needs the server's own settings.
    own = ("DESKHAND_", "DATABASE_URL")
    settings = [f"{k}={v}" for k, v in server.environment.items() if k.startswith(own)]
    printed = run(server, "env", f"TMPDIR={tmp_path}", *settings, "bash", "-ec", "\n".join(steps))
    (python,) = snippets(server, "docs/guides/connect.md", "python")
    over_http, _ = snippets(server, "docs/guides/connect.md", "json")

    assert '"error": {' not in printed
    assert all(
        text in printed
        for text in ("\n-Hello\n", "Successfully installed greet", "'build' denies", "+# Edited")
    )
    assert [path.read_text() for path in tmp_path.glob("*/result/greeting.txt")] == ["Hello\n"]
    assert internet.requests_with("greet.git")[0].headers["Authorization"].startswith("Basic ")
    assert Workspace(server.api, "experiment", "").read("greeting.txt") == b"Hello\n"
    assert "greeting.txt" not in run(server, "deskhand", "ls", "project")
    assert "Hello" in run(server, "python", "-c", python)
    assert asyncio.run(list_with_settings(json.loads(over_http))) == NAMES


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("web-app", ["<h1>Hello</h1>", "<h1>Changed</h1>", '"GET / HTTP/1.1" 200', "cancelled"]),
        ("data-analysis", ["north    42", "PNG", "report.csv", "timed_out 3"]),
        ("interactive", ["p total\n42", "1 deleted", "/tmp hello", "SHOUT"]),
    ],
)
def test_the_guides_to_a_live_container(container_server, tmp_path, page, expected):
    name, printed = f"docs/guides/{page}.md", ""
    for language, program in (("sh", ["bash", "-ec"]), ("python", ["python", "-c"])):
        script = "\n".join(snippets(container_server, name, language))
        printed += run(container_server, *program, script, cwd=tmp_path)

    assert [text for text in expected if text not in printed] == [], printed


def test_the_clients_page(container_server, tmp_path):
    (tmp_path / "data.csv").write_text("a,b\n")
    script = "\n".join(snippets(container_server, "docs/python.md", "python"))
    printed = run(container_server, "python", "-c", script, cwd=tmp_path)

    assert printed.split() == ["42", "1", "2", "3", "/workspace/data.csv", "Not", "there", "0", "1"]
    assert (tmp_path / "copy.csv").read_text() == "a,b\n"


def test_the_pages_on_system_files_and_merging(container_server):
    name = container_server.workspace().name
    pages = (snippets(container_server, f"docs/{p}.md", "sh") for p in ("system-files", "merging"))
    script = "\n".join(one for page in pages for one in page).replace("project", name)
    printed = run(container_server, "bash", "-ec", script.replace("base", name))

    assert all(text in printed for text in ("Ada", "Saved the template tests", "+# Fixed"))
