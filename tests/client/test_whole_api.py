import re
from contextlib import closing

import httpx
import pytest

from deskhand import Deskhand, errors, records
from deskhand.transport import BlockingIO
from tests.harness.http import DIRECT
from tests.harness.server import checked
from tests.harness.waiting import eventually

_OPTIONAL = {"before", "after", "encoding", "path", "paths"}


def files_and_history(client, workspace):
    files = workspace.files
    files.mkdir("d", mode=0o700)
    files.write("d/a", "one\n")
    files.copy("d/a", "b")
    files.move("b", "c")
    files.symlink("l", "c")
    assert files.chmod("c", 0o755).mode == files.stat("l", follow=True).mode == "0755"
    assert files.unpack(b"".join(files.export("d")), "e").entries == 1
    assert [entry.name for entry in files.find("a")] == ["a", "a"]
    assert [match.line for match in files.grep("ONE", "c", ignore_case=True)] == [1]
    assert files.encoding("c").encoding == "UTF-8"
    assert files.changes(files.touch("c", 0).revision - 1).paths[0].entry.mtime.year == 1970
    assert files.read_many("d", ["a", "missing"]) == {"a": b"one\n"}
    snapshot = workspace.snapshots.create("s")
    assert list(workspace.snapshots.list()) == [snapshot]
    gone = files.delete("c")
    assert [one.change for one in workspace.diff()] == ["deleted"]
    assert b"-one" in b"".join(workspace.patch())
    assert workspace.undo(gone.revision).changes.added == 1
    assert next(workspace.revisions()).undoes == gone.revision
    assert workspace.restore(2).changes.deleted == 3
    assert len(list(workspace.diff("s"))) == len(
        list(workspace.diff(workspace.info().revision, "s"))
    )
    assert b"deleted file" in b"".join(workspace.patch("s"))
    assert workspace.restore(snapshot="s", dry_run=True).changes.added == 3
    with pytest.raises(errors.DeskhandError, match="no snapshot named t"):
        list(workspace.diff("t"))
    fork = workspace.fork("fork", snapshot="s").rename("renamed")
    assert [entry.name for entry in fork.files.list()] == ["c", "d", "e", "l"]
    assert fork.purge("l").revision == 2
    assert fork.files.delete_all(["d", "d/a", "e", "c/x"]) == 3
    assert [entry.name for entry in fork.files.list()] == ["c"]
    other = workspace.fork("merged", workspace.info().revision)
    other.files.write("new", "")
    assert [one.path for one in workspace.merge_diff("merged")] == ["/workspace/new"]
    assert workspace.undo(workspace.merge("merged").revision).changes.deleted == 1
    template = client.templates.save("whole", workspace.name)
    assert client.templates.get("whole") == template in client.templates.list()
    assert client.workspaces.create("started", template="whole").files.exists("d/a")
    assert client.templates.log("whole") == ""
    client.templates.delete("whole")
    workspace.snapshots.delete("s")
    fork.delete()
    deleted = next(one for one in client.workspaces.deleted() if one.name == "renamed")
    assert client.workspaces.bring_back(deleted.id, "back").files.read("c") == b"one\n"
    assert "back" in [one.name for one in client.workspaces.list()]
    assert workspace.update(labels={"a": "b"}).labels == {"a": "b"}


def executions(client, workspace):
    held = workspace.start("cat | tee x", stdin=b"\xff", commit="never")
    assert (held.wait().stdout_bytes, b"".join(held.output())) == (b"\xff", b"\xff")
    assert [one.path for one in held.diff()] == ["/workspace/x"]
    assert (held.apply().changes.added, held.undo().changes.deleted) == (1, 1)
    held.delete_output()
    held.purge()
    assert next(workspace.executions()).purged
    assert workspace.start("sleep 99").kill().status == "cancelled"
    assert workspace.exec("export default (n) => n + 1", backend="javascript", input=1).value == 2
    with pytest.raises(errors.CommandFailed, match=r"exit code 128. fatal: not a git"):
        workspace.git("status").check()
    workspace.exec("sleep 99 &", backend="container", timeout=60).check()
    workspace.container.kill(next(workspace.container.processes()).pid)
    assert (workspace.container.sync().revision, workspace.container.state().state) == (
        None,
        "running",
    )
    workspace.container.stop()
    assert {backend.id for backend in client.backends()} == {"container", "shell", "javascript"}
    assert len(client.tools()) == len(workspace.tools()) == 19
    assert workspace.call_tool("ls").text == "d/"


def live(client, workspace):
    container = workspace.container
    server = workspace.exec("python3 -m http.server 8000", background=True)
    assert eventually(lambda: list(container.ports()))[0].execution == server.id
    with closing(container.connect(8000)) as tunnel:
        tunnel.send(b"GET /d/a HTTP/1.0\r\n\r\n")
        tunnel.end()
        assert b"".join(iter(tunnel.receive, b"")).endswith(b"\r\n\r\none\n")
    preview = workspace.previews.create(8000, expires_in=60)
    assert list(workspace.previews.list()) == [preview]
    workspace.previews.delete(preview.id)
    terminal = workspace.start("read; stty size; sleep 99 &", tty=(80, 24), session="s")
    terminal.resize(30, 9)
    terminal.send("\n")
    with closing(terminal.attach()) as attachment:
        assert b"".join(event.data for event in attachment.events()) == b"\r\n9 30\r\n"
    assert b'"30x9"' in b"".join(terminal.recording())
    assert b"".join(terminal.output(tail=4)) == b"30\r\n"
    assert workspace.exec("6 * 7", kernel="python").results == [{"text/plain": "42"}]
    assert container.write("/tmp/a b", "x", mode=0o600).size == len(container.read("/tmp/a b"))
    container.delete("/tmp/a b")
    container.reset()


def sharing(client, workspace):
    artifacts = workspace.artifacts
    assert artifacts.create("site").remote == artifacts.get("site").remote
    artifacts.revoke_token("site", artifacts.create_token("site").id)
    assert (len(list(artifacts.tokens("site"))), len(list(artifacts.list()))) == (1, 1)
    artifacts.delete("site")
    asset = workspace.assets.publish("d/a", expires_in=60)
    assert [one.id for one in workspace.assets.list()] == [asset.id]
    workspace.assets.delete(asset.id)
    source = client.mount_sources.create("data", "storage", "data")
    assert client.mount_sources.get("data") == source in client.mount_sources.list()
    mount = workspace.mounts.refresh(workspace.mounts.create("m", "data").id)
    assert [workspace.mounts.get(mount.id)] == list(workspace.mounts.list())
    workspace.mounts.delete(mount.id)
    client.mount_sources.delete("data")


def team(client, workspace):
    token = client.tokens.create("brief", scopes=["read"], workspace=workspace.name)
    assert token.token not in repr(token)
    assert token.id in [one.id for one in client.tokens.list()]
    client.tokens.revoke(token.id)
    client.secrets.create("key", value="v", hosts=["a.test"])
    secret = client.secrets.update("key", header="X-Key")
    assert client.secrets.get("key") == secret in client.secrets.list()
    client.policies.create("one", secrets=["key"])
    policy = client.policies.update("one", rules=[{"action": "allow", "host": "a.test"}])
    assert client.policies.get("one") == policy in client.policies.list()
    assert client.policies.test("one", "https://a.test/").allowed
    client.policies.delete("one")
    client.secrets.delete("key")
    since = workspace.info().created_at
    assert next(client.audit.list(action="secret", since=since)).action == "secret.delete"
    assert b"secret.delete" in b"".join(client.audit.export("csv", action="secret"))
    assert client.audit.verify().ok
    assert (client.team().limits.running, client.team().usage.storage_bytes > 0) == (None, True)


@pytest.mark.container
def test_every_route_has_a_method_and_every_field_a_type(container_server, monkeypatch):
    server, sent, made = container_server, [], []

    def noting(record, json):
        record.json = json
        made.append(record)

    monkeypatch.setattr(records.Record, "__init__", noting)

    def connect(io, url, real=BlockingIO.connect, **options):
        sent.append(f"GET {httpx.URL(url).path}")
        return real(io, url, **options)

    monkeypatch.setattr(BlockingIO, "connect", connect)
    hooks = {"request": [lambda request: sent.append(f"{request.method} {request.url.path}")]}
    with httpx.Client(event_hooks=hooks, **DIRECT) as http:
        client = Deskhand(server.url, server.admin_token, http=http)
        workspace = client.workspace("whole")
        for part in (files_and_history, executions, live, sharing, team):
            part(client, workspace)
    paths = checked(server.api.get("/schema"))["paths"]
    routes = [f"{method.upper()} {path}" for path in paths for method in paths[path]]

    def is_used(route):
        pattern = re.sub(r"\{\w+\}", "[^/]+", route.replace("{path}", ".+").replace("{file}", ".+"))
        return any(re.fullmatch(pattern, request) for request in sent)

    assert [route for route in routes if not is_used(route)] == []
    for record in made:  # Reading a field adds the records within it.
        typed = {*records._fields(type(record))}
        assert all(hasattr(record, name) for name in record.json), record
        assert typed - record.json.keys() <= _OPTIONAL, record
