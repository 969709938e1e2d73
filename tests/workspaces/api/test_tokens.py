from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.replies import all_pages, message, refusal


def test_a_secret_is_shown_once_and_stored_nowhere(server):
    made = checked(server.api.post("/tokens", json={"name": "once"}))
    checked(server.client(made["token"]).get("/workspaces"))
    (listed,) = [token for token in all_pages(server.api, "/tokens") if token["id"] == made["id"]]

    assert listed["scopes"] == ["read", "write", "exec", "manage"]
    assert (listed["policies"], "token" in listed) == (["none"], False)
    rows = str(server.sql("SELECT * FROM workspaces_token"))
    assert ("once" in rows, made["token"] in rows) == (True, False)
    for path in server.data.glob("control.sqlite3*"):
        assert made["token"].encode() not in path.read_bytes()


def test_a_revoked_token_stops_at_once(server):
    made = checked(server.api.post("/tokens", json={"name": "brief"}))
    api = server.client(made["token"])
    checked(api.get("/workspaces"))
    checked(server.api.delete(f"/tokens/{made['id']}"))

    assert refusal(api.get("/workspaces")) == (401, "EAUTH")
    assert server.api.delete(f"/tokens/{made['id']}").status_code == 404


def test_a_token_expires(server):
    api = server.client_with("read", expires_in=1)
    eventually(lambda: api.get("/workspaces").status_code == 401)

    assert message(api.get("/workspaces")) == "The token is expired."


def test_a_limited_token_sees_one_workspace(server, workspace):
    other = server.workspace()
    api = server.client(server.token("read,manage,audit", "--workspace", workspace.name))

    assert [found["name"] for found in all_pages(api, "/workspaces")] == [workspace.name]
    assert other.using(api).get().status_code == 404
    assert api.post("/workspaces", json={"name": "more"}).status_code == 403
    assert {event["workspace"] for event in all_pages(api, "/audit")} == {workspace.name}


def test_a_limited_token_does_not_pass_to_a_namesake(server, workspace):
    api = server.client_with("read", workspace=workspace.name)
    checked(workspace.delete())
    checked(server.api.post("/workspaces", json={"name": workspace.name}))

    assert workspace.using(api).get().status_code == 404


def test_a_token_cannot_make_a_stronger_one(server, workspace):
    api = server.client_with("admin", "read", workspace=workspace.name, expires_in=3600)

    def make(**fields):
        return api.post("/tokens", json={"name": "child", "scopes": ["read"], **fields})

    child = checked(make())
    assert (child["workspace"], child["expires_at"] is not None) == (workspace.name, True)
    assert make(scopes=["read", "write"]).status_code == 403
    assert make(expires_in=7200).status_code == 403
    assert make(workspace=server.workspace().name).status_code == 404
    assert {token["workspace"] for token in all_pages(api, "/tokens")} == {workspace.name}
