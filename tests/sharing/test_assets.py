import os

import httpx
import pytest

from tests.harness.http import DIRECT
from tests.harness.s3 import BUCKET
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.replies import all_pages, message, refusal


@pytest.fixture(params=["server", pytest.param("server_on_s3", marks=pytest.mark.thorough)])
def host(request):
    made = request.getfixturevalue(request.param)
    if request.param == "server":
        made.stored = lambda: {path.name for path in made.data.glob("storage/assets/*")}
    else:
        listing = request.getfixturevalue("s3").client.list_objects_v2
        made.stored = lambda: {one["Key"][7:] for one in listing(Bucket=BUCKET).get("Contents", ())}
    return made


@pytest.fixture
def workspace(host):
    return host.workspace()


def fetch(url):
    return httpx.get(url, follow_redirects=True, **DIRECT)


def publish(workspace, path, **fields):
    return checked(workspace.post("/assets", path=path, **fields))


def test_a_link_shows_the_file_as_it_was_and_only_its_base_name(workspace):
    path, data = 'private/folder/Bericht für "Q1" #1.bin', os.urandom(9 << 20) + b"\0"
    workspace.write(path, data)
    asset = publish(workspace, path)
    workspace.write(path, b"later")
    reply = fetch(asset["url"])

    assert reply.content == data
    assert "Bericht%20f%C3%BCr%20%22Q1%22%20%231.bin" in reply.headers["Content-Disposition"]
    for hidden in ("private", "folder", workspace.name, workspace.id.replace("-", "")):
        assert hidden not in asset["url"] + str(reply.headers)
    workspace.write(path, data)
    assert "MAX_ASSET_BYTES" in message(workspace.post("/assets", path=path))


@pytest.mark.parametrize(
    ("name", "data", "kind"),
    [
        ("a.html", b"<script>1</script>", "application/octet-stream"),
        ("a.SVG", b"<svg><script>1</script></svg>", "application/octet-stream"),
        ("a.js", b"alert(1)", "text/plain; charset=utf-8"),
        ("html", "<html>é".encode("utf-16"), "application/octet-stream"),
        ("notes", "<html>é".encode("cp1252"), "text/plain; charset=windows-1252"),
        ("a.png", b"<script>1</script>", "image/png"),
    ],
)
def test_no_link_is_a_page_or_a_script(workspace, name, data, kind):
    workspace.write(name, data)
    reply = fetch(publish(workspace, name)["url"])

    assert (reply.content, reply.headers["Content-Type"]) == (data, kind)
    assert reply.headers["Content-Disposition"].startswith("attachment") == ("octet" in kind)


def test_what_expires_is_withdrawn_or_loses_its_workspace_is_removed(host, workspace):
    doomed = host.workspace()
    for one in (workspace, doomed):
        one.write("f", b"x")
    kept, withdrawn, orphan = (publish(one, "f") for one in (workspace, workspace, doomed))
    brief = publish(workspace, "f", expires_in=1)
    checked(workspace.delete(f"/assets/{withdrawn['id']}"))
    checked(doomed.delete())

    assert fetch(withdrawn["url"]).status_code == 410
    eventually(lambda: not {brief["id"], orphan["id"], withdrawn["id"]} & host.stored())
    assert [fetch(one["url"]).is_success for one in (kept, brief, orphan)] == [True, False, False]
    assert [one["id"] for one in all_pages(host.api, f"{workspace.url}/assets")] == [kept["id"]]
    assert eventually(lambda: workspace.events(action="asset.expire"))


def test_bad_requests_are_refused(workspace):
    workspace.write("d/f", b"")
    checked(workspace.post("/fs/symlink", path="out", target="/etc/passwd"))
    for fields, expected in [
        ({"path": "d"}, (409, "EISDIR")),
        ({"path": "none"}, (404, "ENOENT")),
        ({"path": "out"}, (403, "EACCES")),
        ({"path": "d/f", "expires_in": 7 * 86400 + 1}, (400, "EINVAL")),
    ]:
        assert refusal(workspace.post("/assets", **fields)) == expected
    assert fetch(publish(workspace, "d/f", expires_in=7 * 86400)["url"]).content == b""


def test_the_shell_publishes_what_its_script_has_just_written(workspace):
    script = "mkdir d; cd d; echo fresh > r.txt; assets publish r.txt 2h30m; echo later > r.txt"
    result = workspace.exec(script, backend="shell")

    assert (result["backend"], fetch(result["stdout"].strip()).text) == ("shell", "fresh\n")
    assert workspace.events(action="asset.publish")[0]["execution"] == result["id"]
    assert workspace.exec("assets publish d/r.txt soon", backend="shell")["exit_code"] == 2
    source = """import {publish} from "ws:assets";
        export default await publish("d/r.txt", {expiresIn: 60})"""
    assert fetch(workspace.exec(source, backend="javascript")["value"]["url"]).text == "later\n"


def test_a_local_link_cannot_be_made_up_and_is_sandboxed(server):
    (workspace := server.workspace()).write("f", b"x")
    url = publish(workspace, "f")["url"]
    signed = url.split("/")[-2]

    assert fetch(url).headers["Content-Security-Policy"].startswith("sandbox;")
    assert fetch(url.replace(signed, signed.partition(".")[0] + ".x")).status_code == 404
    assert workspace.events(action="asset.download")[0]["actor"] == "anonymous"


def test_a_link_stays_dead_when_its_workspace_is_brought_back(server):
    workspace = server.workspace()
    workspace.write("a", b"shared")
    url = publish(workspace, "a")["url"]
    checked(workspace.delete())
    checked(server.api.post(f"/deleted-workspaces/{workspace.id}/restore"))

    assert (fetch(url).status_code, checked(workspace.get("/assets"))["results"]) == (410, [])
    assert fetch(publish(workspace, "a")["url"]).content == b"shared"
