"""Limits at their defaults, from just above, with a bound on the server's peak memory."""

import gzip
import json
import socket
import tarfile
from pathlib import Path

import pytest

from tests.archives import member, symlink, tar_of
from tests.harness.server import checked

pytestmark = pytest.mark.container

MIB, GIB = 1 << 20, 1 << 30
TOUCHES = {"backend": "shell", "source": "seq 200001 | xargs touch"}
MOST_BYTES = 400 * MIB  # For the web process and the worker, each.


def header_of(size):
    """An archive that says it holds so much."""
    info = tarfile.TarInfo("huge")
    info.size = size
    return gzip.compress(info.tobuf() + bytes(MIB))


def declared(workspace, size):
    """Sends only the start of its body."""
    url, token = workspace.api.base_url, workspace.api.headers["Authorization"]
    with socket.create_connection((url.host, url.port), 60) as peer:
        head = f"PUT /api/v1{workspace.url}/files/f HTTP/1.1\r\nHost: localhost\r\n"
        peer.sendall(f"{head}Authorization: {token}\r\nContent-Length: {size}\r\n\r\nx".encode())
        reply = b""
        while not reply.endswith(b"}}"):
            reply += peer.recv(4096) or b"}}"
    return reply.decode()


def kept_of(workspace, size):
    name = workspace.exec(f"yes | head -c {size}", backend="container")["id"]
    return f"kept {len(workspace.get(f'/executions/{name}/output').content)}."


def doubled(workspace, times, first):
    """By copies, which share their contents."""
    workspace.write("d/f", first)
    for number in range(times):
        checked(workspace.post("/fs/copy", source="d", destination="e"))
        checked(workspace.post("/fs/move", source="e", destination=f"d/{number}"))
    return workspace.post("/fs/copy", source="d", destination="e")


def through_links(workspace, count):
    links = (symlink(f"l{number}", f"l{number + 1}") for number in range(count))
    checked(workspace.upload(tar_of(*links, member(f"l{count}"))))
    assert workspace.read("l1") == b""
    return workspace.get("/files/l0")


def repeated(count, attempt):
    *allowed, last = map(attempt, range(count + 1))
    assert all(response.is_success for response in allowed)
    return last


def js(workspace, source, **fields):
    source = f"import fs from 'node:fs/promises'; {source}"
    return workspace.post("/exec", backend="javascript", source=source, **fields)


def importing(workspace, count, size):
    checked(workspace.upload(tar_of(*(member(f"{n}.js", b" " * size) for n in range(count)))))
    return js(workspace, f"for (let n = 0; n < {count}; n++) await import(`./${{n}}.js`)")


def in_container(workspace, source, **fields):
    return workspace.post("/exec", backend="container", source=source, **fields)


def sleeping(workspace, _):
    return in_container(workspace, "sleep 60", wait=False)


FORKS = """python3 -c '
import threading, time
threading.stack_size(1 << 16)
for _ in range(1025): threading.Thread(target=time.sleep, args=(9,), daemon=True).start()'"""

# What is tried, and what the reply must say.
CASES = {
    "file": (lambda w: declared(w, 4 * GIB + 1), "MAX_FILE_BYTES"),
    "file in an archive": (lambda w: w.upload(header_of(4 * GIB + 1)), "MAX_FILE_BYTES"),
    "file by a command": (lambda w: in_container(w, f"truncate -s {4 * GIB + 1} f"), "FILE_BYTES"),
    "workspace": (lambda w: doubled(w, 10, bytes(10 * MIB + 1)), "MAX_WORKSPACE_BYTES"),
    "name": (lambda w: w.post("/fs/mkdir", path="n" * 256), "MAX_NAME_BYTES"),
    "path": (lambda w: w.post("/fs/mkdir", path="d/" * 2048 + "d"), "MAX_PATH_BYTES"),
    "links": (lambda w: through_links(w, 41), "MAX_SYMLINK_HOPS"),
    "body": (lambda w: w.post("/exec", source="", stdin="x" * 32 * MIB), "MAX_JSON_BYTES"),
    "depth": (lambda w: js(w, "", input=json.loads("[" * 128 + "]" * 128)), "MAX_JSON_DEPTH"),
    "source": (lambda w: in_container(w, "#" * (MIB + 1)), "MAX_SOURCE_BYTES"),
    "timeout": (lambda w: in_container(w, "", timeout_ms=86_400_001), "MAX_TIMEOUT_MS"),
    "reply": (lambda w: in_container(w, f"yes | head -c {MIB + 1}"), '"truncated": true'),
    "output": (lambda w: kept_of(w, 64 * MIB + 1), f"kept {64 * MIB}."),
    "running": (lambda w: repeated(24, lambda n: sleeping(w, n)), "MAX_RUNNING"),
    "paths": (lambda w: w.post("/fs/delete", paths=["f"] * 50_001), "50000"),
    "context": (lambda w: w.get("/fs/grep", query="x", context=101), "100"),
    "value": (lambda w: js(w, f"export default 'x'.repeat({MIB - 1})"), "ISOLATE_VALUE_BYTES"),
    "input": (lambda w: js(w, "", input="x" * (MIB - 1)), "ISOLATE_VALUE_BYTES"),
    "isolate time": (lambda w: js(w, "", timeout_ms=900_001), "ISOLATE_TIMEOUT_MS"),
    "module bytes": (lambda w: importing(w, 1, 32 * MIB + 1), "ISOLATE_MODULE_BYTES"),
    "isolate memory": (
        lambda w: js(w, "let a = Buffer.alloc(513 << 20, 1); for (;;) a[0]++"),
        "ISOLATE_MEMORY_BYTES",
    ),
    "processes": (lambda w: in_container(w, FORKS), "can't start new thread"),
    "slow modules": (lambda w: importing(w, 1001, 1), "ISOLATE_MODULES"),
    "slow artifacts": (
        lambda w: repeated(100, lambda n: w.post("/artifacts", name=f"a{n}")),
        "MAX_ARTIFACTS",
    ),
    "slow container memory": (
        lambda w: in_container(w, f"python3 -c 'b\"x\" * {2 * GIB + 1}'"),
        "CONTAINER_MEMORY_BYTES",
    ),
    "slow container disk": (lambda w: in_container(w, "fallocate -l 32G /tmp/f"), "No space left"),
    "slow calls": (
        lambda w: js(w, "for (let n = 0; n <= 200000; n++) await fs.stat('.')"),
        "ISOLATE_HOST_CALLS",
    ),
    "slow changed entries": (
        lambda w: w.api.post(f"{w.url}/exec", json=TOUCHES, timeout=800),
        "ISOLATE_CHANGED_ENTRIES",
    ),
    "slow written": (
        lambda w: js(
            w, "for (let n = 0; n < 65; n++) await fs.writeFile('f', Buffer.alloc(1<<26))"
        ),
        "ISOLATE_WRITTEN_BYTES",
    ),
}


def own_processes(server):
    return [one for word in ("deskhand-web", "deskhand-worker") for one in server.processes(word)]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.thorough("slow")
@pytest.mark.timeout(900)
def test_just_above_a_limit_is_refused_by_name_in_bounded_memory(container_server, case):
    (attempt, expected), workspace = CASES[case], container_server.workspace()
    for process in (before := own_processes(container_server)):
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    reply = attempt(workspace)
    statuses = [Path(f"/proc/{process.pid}/status").read_text() for process in before]
    checked(workspace.delete())

    assert expected in getattr(reply, "text", reply)
    for status in statuses:
        assert int(status.partition("VmHWM:")[2].split()[0]) * 1024 < MOST_BYTES
