import json
from contextlib import closing

import pytest

from tests.harness.server import checked
from tests.replies import all_pages, message, refusal
from workspaces.store import Store


@pytest.fixture(scope="module")
def server(application):
    return application


def test_a_new_workspace_is_empty_and_has_no_network(workspace):
    shown = workspace.show()

    assert (shown["revision"], shown["size"], shown["entries"]) == (0, 0, 0)
    assert shown["backends"] == ["container", "shell", "javascript"]
    assert shown["egress"] == {"default": "none"}
    assert checked(workspace.get("/")) == shown


def test_names_are_unique_until_deleted_and_ids_are_never_reused(server, workspace):
    workspace.write("f", b"old")
    again = {"name": workspace.name}
    assert refusal(server.api.post("/workspaces", json=again)) == (409, "EEXIST")

    assert workspace.delete().status_code == 204
    assert workspace.get().status_code == 404
    assert checked(server.api.post("/workspaces", json=again))["id"] != workspace.id
    assert workspace.read("f") is None


def test_patch_changes_only_what_it_is_sent(server):
    workspace = server.workspace(labels={"a": "1"}, env={"KEY": "value"})
    changed = checked(server.api.patch(workspace.url, json={"labels": {"b": "2"}}))
    taken = server.api.patch(workspace.url, json={"name": server.workspace().name})

    assert (changed["labels"], changed["env"]) == ({"b": "2"}, {"KEY": "value"})
    assert refusal(taken) == (409, "EEXIST")


def test_a_reader_sees_the_names_of_variables_only(server):
    workspace = server.workspace(env={"KEY": "value"})

    assert workspace.using(server.client_with("read")).show()["env"] == {"KEY": None}


def test_a_workspace_without_backends_is_a_plain_file_system(server):
    workspace = server.workspace(backends=[])
    workspace.write("f", b"x")

    assert (workspace.show()["backends"], workspace.read("f")) == ([], b"x")
    assert "files only" in message(workspace.post("/exec", source="true"))


def test_lists_page(server):
    api = server.client(server.token("manage", "--team", "paged"))
    names = ["a", "b", "c", "d", "e"]
    for name in reversed(names):
        checked(api.post("/workspaces", json={"name": name}))

    assert [found["name"] for found in all_pages(api, "/workspaces", limit=2)] == names
    assert refusal(api.get("/workspaces", params={"cursor": "%"})) == (400, "EINVAL")


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ('{"name": "x", "colour": 1}', "colour: Unknown field"),
        ('{"name": "../x"}', "name:"),
        ('{"name": 5}', "name:"),
        ('{"name": "x", "backends": ["gpu"]}', "no backend 'gpu'"),
        ('{"name": "x", "egress": {"default": "any"}}', "no policy 'any'"),
        ('{"name": "x", "env": {"A=B": ""}}', "not a variable name"),
        ('{"name": "x", "env": {"A": "\\u0000"}}', "env.A:"),
        ('{"name": "x", "labels": {"\\ud800": ""}}', "labels:"),
        ('{"name": NaN}', "not JSON"),
        ("[]", "JSON object"),
        ("null", "JSON object"),
        ("name=x", "not JSON"),
        (b"\xff\xff\xff", "not JSON"),
    ],
)
def test_bad_input_is_named(server, body, named):
    response = server.api.post("/workspaces", content=body)

    assert refusal(response) == (400, "EINVAL")
    assert named in message(response)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_may_be_saved_with_a_byte_order_mark(server, encoding):
    body = json.dumps({"name": encoding}).encode(encoding)

    assert checked(server.api.post("/workspaces", content=body))["name"] == encoding


def test_a_damaged_workspace_does_not_affect_the_rest(shell_server):
    server, workspace = shell_server, shell_server.workspace()
    workspace.write("f", b"some bytes that are stored raw")
    store = server.data / "workspaces" / workspace.id.replace("-", "") / "store.sqlite3"
    with closing(Store(store)) as opened:
        opened.db.rows("UPDATE chunks SET data = x'00'")

    checking = server.run("fsck", workspace.name)
    assert refusal(workspace.get("/files/f")) == (500, "EIO")
    assert (checking.returncode, "I11" in checking.stdout) == (1, True)
    assert server.workspace().write("f", b"fine")["revision"] == 1
