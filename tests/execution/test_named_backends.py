"""Backends that an admin makes, through the admin's own forms on a real server."""

import re

import httpx
import pytest

from tests.harness.server import checked
from tests.replies import message, refusal

URL = "/admin/execution/namedbackend"


class Admin:
    def __init__(self, server, client):
        self.client = client
        password = server.admin_password
        client.get("/admin/login/")
        assert self.post("/admin/login/", username="admin", password=password).status_code == 303

    def post(self, url, **fields):
        token = self.client.cookies["csrftoken"]
        return self.client.post(url, data={"csrfmiddlewaretoken": token, **fields})

    def form(self, page="add", modules=(), **fields):
        rows = {"modules-TOTAL_FORMS": len(modules), "modules-INITIAL_FORMS": 0}
        for index, (name, source) in enumerate(modules):
            rows |= {f"modules-{index}-name": name, f"modules-{index}-source": source}
        return self.post(f"{URL}/{page}/", **{"access": "read-write", **fields, **rows})

    def save(self, *arguments, **fields):
        response = self.form(*arguments, **fields)
        assert response.status_code == 302, re.findall(r"errorlist.*", response.text)


@pytest.fixture(scope="module")
def server(busy_server):
    return busy_server


@pytest.fixture(scope="module")
def admin(server):
    with httpx.Client(base_url=server.url, trust_env=False, timeout=120) as client:
        yield Admin(server, client)


pytestmark = pytest.mark.container


def test_modules_belong_to_their_backend(server, admin):
    modules = [
        ("@team/text", 'export {twice} from "maths"'),
        ("maths", "export const twice = (n) => 2 * n"),
    ]
    admin.save(id="tools", kind="javascript", modules=modules)
    workspace, source = server.workspace(), 'import {twice} from "@team/text"; export default twice'
    listed = {b["id"]: b for b in checked(server.api.get("/backends"))["results"]}
    event = checked(server.api.get("/audit", params={"action": "backend.create"}))["results"][0]

    assert workspace.exec(source, backend="tools", input=4)["value"] == 8
    assert "Cannot find module" in workspace.exec(source, backend="javascript")["stderr"]
    assert (listed["tools"]["kind"], listed["tools"]["modules"]) == (
        "javascript",
        ["@team/text", "maths"],
    )
    assert (event["actor"], event["target"]) == ("user:admin", "tools")


@pytest.mark.parametrize(
    ("kind", "source", "said"),
    [
        ("shell", "cat f; echo new > f", "Read-only file system"),
        (
            "javascript",
            'import fs from "fs"; console.log("" + fs.readFileSync("f")); fs.rmSync("f")',
            "EROFS",
        ),
        ("container", "cat f; echo new > f", ""),
    ],
)
def test_a_read_only_backend_changes_nothing(server, admin, kind, source, said):
    admin.save(id=f"{kind}-ro", kind=kind, access="read-only")
    workspace = server.workspace(backends=[f"{kind}-ro"])
    workspace.write("f", b"old")
    result = workspace.exec(source, backend=f"{kind}-ro")

    assert (result["stdout"].strip(), said in result["stderr"]) == ("old", True)
    assert (result["committed"], workspace.read("f")) == (False, b"old")
    assert refusal(workspace.post("/exec", source="", backend=kind)) == (400, "EINVAL")


def test_choosing_a_backend_grants_nothing(server, admin):
    admin.save(id="writer", kind="shell")
    workspace = server.workspace()
    runner, reader = (workspace.using(server.client_with(scope)) for scope in ("exec", "read"))

    assert runner.exec("echo > f", backend="writer")["committed"] is False
    assert refusal(reader.post("/exec", source="", backend="writer")) == (403, "EACCES")


def test_limits_are_its_own(server, admin):
    admin.save(id="small", kind="javascript", memory_bytes=128 << 20, timeout_ms=1500)
    workspace = server.workspace()
    hog = "const kept = Buffer.alloc(200e6, 1); await new Promise((r) => setTimeout(r, 200))"

    assert workspace.exec(hog, backend="javascript")["status"] == "completed"
    assert workspace.exec(hog, backend="small")["error"]["code"] == "ENOMEM"
    assert workspace.exec("for (;;);", backend="small")["status"] == "timed_out"
    assert "1500" in message(workspace.post("/exec", source="", backend="small", timeout_ms=1501))


def test_a_container_backend_has_its_own_container_and_image(server, admin):
    admin.save(id="second", kind="container")
    admin.save(id="other-image", kind="container", image="/no/such.tar")
    workspace = server.workspace()
    workspace.sh("echo > /tmp/mine; echo shared > f", backend="container")

    assert workspace.sh("ls /tmp; cat f", backend="second") == "shared\n"
    assert "/no/such.tar" in workspace.exec("true", backend="other-image")["error"]["message"]
    workspace.delete()


def test_a_change_stops_what_runs_and_a_deleted_backend_is_gone(server, admin):
    admin.save(id="passing", kind="container")
    workspace = server.workspace(backends=["passing", "shell"])
    name = workspace.begin("echo started; sleep 999", backend="passing")
    admin.save("passing/change", access="read-only")

    assert workspace.outcome(name)["status"] == "cancelled"
    assert checked(workspace.get("/container", backend="passing"))["state"] == "stopped"
    assert admin.post(f"{URL}/passing/delete/", post="yes").status_code == 302
    assert workspace.show()["backends"] == ["shell"]
    assert refusal(workspace.post("/exec", source="", backend="passing")) == (400, "EINVAL")


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"id": "auto", "kind": "shell"}, "reserved"),
        ({"id": "../x", "kind": "shell"}, "lower-case"),
        ({"id": "shell", "kind": "container"}, "always of the kind"),
        ({"id": "x", "kind": "shell", "image": "debian"}, "Only a container"),
        ({"id": "x", "kind": "shell", "modules": [("m", "1")]}, "Only a JavaScript"),
        *(
            ({"id": "x", "kind": "javascript", "modules": [(name, "1")]}, said)
            for name, said in (("node:fs", "no node:"), ("ws:git", "no node:"), ("fs", "built-in"))
        ),
    ],
)
def test_the_form_refuses(admin, fields, said):
    response = admin.form(**fields)

    assert (response.status_code, said in response.text) == (200, True)
