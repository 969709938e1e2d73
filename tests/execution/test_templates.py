import subprocess

import pytest
import zstandard

from tests.harness.server import DESKHAND, checked
from tests.machine import stop
from tests.replies import refusal

pytestmark = pytest.mark.container

SECRET = "hunter2-is-the-secret"


@pytest.fixture(scope="module")
def server(container_server):
    return container_server


def save(server, name, workspace, **fields):
    return server.api.post("/templates", json={"name": name, "workspace": workspace.name, **fields})


def cli(server, *words, script=""):
    environment = server.environment | {"DESKHAND_URL": server.url}
    environment["DESKHAND_TOKEN"] = server.admin_token
    command = [DESKHAND, *words]
    return subprocess.run(
        command, env=environment, input=script, capture_output=True, text=True, check=False
    )


def test_it_carries_files_and_packages_and_nothing_private(server):
    source = server.container_workspace(
        env={"KEY": SECRET}, egress={"default": "all"}, local_paths=["node_modules", "former"]
    )
    source.sh("mkdir former; echo $KEY > former/key")
    checked(server.api.patch(source.url, json={"local_paths": ["node_modules"]}))
    source.write("old", SECRET)
    source.sh(
        """mkdir -p ~/.ssh ~/.config/gh node_modules/p /opt/.env; rm old
        echo $KEY | tee ~/.ssh/id_rsa ~/.bash_history ~/.config/gh/hosts.yml .env >/dev/null
        git config --global url."https://me:$KEY@a.test".insteadOf https://a.test
        mkdir '/opt/my app' .ssh; echo $KEY | tee '/opt/my app/.env.local' .ssh/deploy >/dev/null
        echo "//a.test/:_authToken=$KEY" > .npmrc
        echo kept | tee app.py .env.example node_modules/p/.npmrc /opt/.env/bin ~/.bashrc"""
    )
    made = checked(save(server, "private", source))
    started = server.workspace(template="private")
    shown = started.show()

    at_home = [".bash_history", ".config/gh", ".gitconfig", ".ssh"]
    in_project = ["/workspace/.env", "/workspace/.npmrc", "/workspace/.ssh"]
    assert made["left_out"] == [
        "/opt/my app/.env.local",
        *(f"/root/{n}" for n in at_home),
        *in_project,
    ]
    assert (shown["env"], shown["egress"], shown["revision"]) == ({}, {"default": "none"}, 1)
    assert started.sh("cat app.py .env.example node_modules/p/.npmrc /opt/.env/bin") == "kept\n" * 4
    assert started.events(action="template.use")[0]["detail"] == {"template": "private"}
    query = (
        "SELECT key FROM execution_blob b JOIN execution_template ON b.id IN (files_id, layer_id)"
    )
    for (key,) in server.sql(f"{query} WHERE name = 'private'"):
        plain = (server.data / "storage" / key).read_bytes()
        if not plain.startswith(b"SQLite"):
            plain = zstandard.ZstdDecompressor().decompressobj().decompress(plain)
        assert SECRET.encode() not in plain


def test_replacing_or_deleting_one_harms_no_workspace(server):
    source = server.container_workspace()
    source.sh("echo 1 > /opt/version")
    checked(save(server, "base", source))
    early, running = (server.container_workspace(template="base") for _ in range(2))
    running.sh("echo own > /opt/own")
    source.sh("echo 2 > /opt/version")

    assert refusal(save(server, "base", source)) == (409, "EEXIST")
    checked(save(server, "base", source, replace=True))
    late = server.container_workspace(template="base")
    checked(server.api.delete("/templates/base"))
    stop(running)
    assert [one.sh("cat /opt/version") for one in (early, running, late)] == ["1\n", "1\n", "2\n"]
    assert (early.show()["system_bytes"], running.sh("cat /opt/own")) == (0, "own\n")
    checked(running.delete("/container"))
    assert running.sh("ls /opt") == "node\nversion\n"
    unknown = server.api.post("/workspaces", json={"name": "never", "template": "base"})
    assert refusal(unknown) == (404, "ENOENT")
    events = checked(server.api.get("/audit", params={"action": "template.delete"}))["results"]
    assert events[0]["target"] == "base"


def test_the_command_line_builds_one_from_a_script_and_keeps_its_log(server):
    before = checked(server.api.get("/workspaces"))["results"]
    script = "\ufeff#!/bin/bash\r\necho using $KEY\r\necho built > /opt/tool\r\n"
    built = cli(server, "template", "build", "tools", "-", "--env", f"KEY={SECRET}", script=script)
    failed = cli(server, "template", "build", "bad", "-", script="true\nnothing\ntouch /opt/x")

    assert (built.returncode, "Saved the template tools" in built.stdout) == (0, True), built.stderr
    assert cli(server, "template", "log", "tools").stdout == "using $KEY\n"
    assert (failed.returncode, "line 2: nothing" in failed.stderr) == (1, True)
    assert "bad" not in cli(server, "template", "list").stdout
    assert "--replace" in cli(server, "template", "build", "tools", "-").stderr
    assert len(checked(server.api.get("/workspaces"))["results"]) == len(before)
    cli(server, "workspace", "create", "tooled", "--template", "tools").check_returncode()
    assert cli(server, "exec", "tooled", "cat /opt/tool").stdout == "built\n"
    for words in (("workspace", "stop", "tooled", "--reset"), ("template", "show", "tools")):
        assert "tool" in cli(server, *words).stdout
    assert cli(server, "template", "delete", "tools").returncode == 0
