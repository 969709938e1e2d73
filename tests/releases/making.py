"""`python -m tests.releases.making NAME` keeps a data folder of this version, with its replies."""

import json
import random
import sys
import tarfile
from pathlib import Path

from tests.harness.server import Server, Workspace, checked

HERE = Path(__file__).parent
# Nothing in a kept folder may age.
FOR_EVER = dict.fromkeys(("keep_history_seconds", "keep_held_seconds", "keep_deleted_seconds"), 3e9)
_PASSING = ("run", "containers", "egress", "transfers")
_ROUTES = (
    *("/revisions", "/snapshots", "/executions", "/executions/made", "/executions/held/diff"),
    *("/diff?from=0", "/fs/find", "/fs/find?revision=2", "/artifacts/site", "/mounts"),
)


def _fill(server):
    api, rule = server.api, {"action": "allow", "host": "example.com"}
    secret = {"name": "key", "value": "not a real one", "hosts": ["example.com"]}
    checked(api.post("/secrets", json=secret))
    checked(api.post("/egress-policies", json={"name": "own", "rules": [rule], "secrets": ["key"]}))
    fields = {"name": "kept", "egress": {"default": "own"}, "env": {"A": "é"}, "labels": {"a": "b"}}
    workspace = Workspace(api, "kept", checked(api.post("/workspaces", json=fields))["id"])
    workspace.write("notes.txt", "first\r\n")
    workspace.write(b"odd \xff/random", random.Random(1).randbytes(5000))
    checked(workspace.post("/snapshots", name="early"))
    workspace.sh("ln notes.txt hard; ln -s notes.txt soft; seq 60000 >long", backend="shell")
    workspace.sh("git init -q; git add notes.txt; git commit -qm one", backend="shell")
    workspace.sh("git push -q $(artifacts create site) main", backend="shell")
    workspace.sh("echo second | tee notes.txt; chmod 700 long", backend="shell", id="made")
    workspace.sh("echo later >held", backend="shell", commit="never", id="held")
    (server.data / "storage" / "shared").mkdir(parents=True)
    (server.data / "storage" / "shared" / "a.txt").write_text("mounted")
    checked(api.post("/mount-sources", json={"name": "s", "kind": "storage", "location": "shared"}))
    checked(workspace.post("/mounts", path="mounted", source="s"))
    workspace.sh("cat mounted/a.txt", backend="shell")
    checked(workspace.post("/fork", name="forked"))
    routes = ["/secrets", "/egress-policies/own", "/mount-sources", "/workspaces/forked/fs/find"]
    return routes + [workspace.url + route for route in _ROUTES]


def _lasting(entry):
    is_passing = entry.name.partition("/")[2].partition("/")[0] in _PASSING
    return None if is_passing or entry.name.endswith(".lock") else entry


def main(name):
    with Server(**FOR_EVER) as server:
        replies = {route: checked(server.api.get(route)) for route in _fill(server)}
        server.stop()
        # The port will be another.
        text = json.dumps({"token": server.admin_token, "replies": replies})
        (server.data / "expected.json").write_text(text.replace(server.url, "SERVER"))
        with tarfile.open(HERE / f"{name}.tar.xz", "x:xz") as archive:
            archive.add(server.data, "data", filter=_lasting)


if __name__ == "__main__":
    main(*sys.argv[1:])
