"""Finds what this host can enforce, by starting a real container and probing it from inside."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from computerd import client, runtimes
from computerd.files.volume import why_no_fuse
from computerd.spec import Options, Spec
from primitives.errors import DeskhandError
from primitives.output import OutputReader
from workspaces.store import Author, Limits, Store

OK, WEAK, FAULT = "ok", "weak", "FAULT"
_SYS_ADMIN = 1 << 21
_PROBE = b"""python3 - <<'END'
import json, os, socket
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
print(json.dumps({
    "capabilities": int(status["CapBnd"], 16),
    "no_new_privileges": int(status["NoNewPrivs"]),
    "seccomp": int(status["Seccomp"]),
    "root": int(open("/proc/self/uid_map").read().split()[1]),
    "routes": len(open("/proc/net/route").readlines()[1:]),
    "writable": os.access("/usr", os.W_OK),
}))
END"""


class Finding(NamedTuple):
    level: str
    topic: str
    text: str


def judge(topic: str, is_good: bool, text: str, otherwise: str = "", level: str = WEAK) -> Finding:
    return Finding(OK, topic, text) if is_good else Finding(level, topic, otherwise or text)


def examine(options: Options, data_dir: Path) -> Iterator[Finding]:
    try:
        runtime = runtimes.choose(options)
        yield Finding(OK, "runtime", runtime.name)
        yield Finding(OK, "image", runtime.prepare_image())
        with tempfile.TemporaryDirectory(dir=data_dir) as scratch:
            started, seen = _trial(options, Path(scratch))
        unenforced = runtime.unenforced_limits()
    except DeskhandError as error:
        yield Finding(FAULT, "container", error.message)
        return
    why_copy = "as configured" if options.files == "copy" else why_no_fuse() or "mounting failed"
    yield judge("files", started["files"] == "fuse", "overlay on FUSE", f"copy mode: {why_copy}")
    yield judge("network", not seen["routes"], "loopback only", "there is a route out", FAULT)
    confined = seen["no_new_privileges"] and not seen["capabilities"] & _SYS_ADMIN
    yield judge("privileges", confined, "no SYS_ADMIN, no new privileges", "not dropped", FAULT)
    yield judge("seccomp", seen["seccomp"] == 2, "filtered", "no filter", FAULT)
    root = f"container root is user {seen['root']} on the host"
    yield judge("user", seen["root"] not in (0, os.geteuid()), root)
    for name, limit in (
        ("memory", f"{options.memory_bytes >> 20} MiB"),
        ("cpu", f"{options.cpus:g} cores"),
        ("pids", f"{options.processes} processes"),
    ):
        missing = f"cannot be held to {limit}: there is no control group for it"
        yield judge(name, name not in unenforced, limit, missing)
    disk = f"{options.disk_bytes >> 20} MiB"
    watched = "checked every few seconds"
    if not started["is_capped"]:
        yield Finding(WEAK, "disk", f"{disk}, {watched}: a hard limit needs root and loop devices")
    else:
        partly = f"{disk} for /workspace; the rest of the container is {watched}"
        yield judge("disk", runtime.has_root_on_volume, disk, partly)
    yield judge("root fs", seen["writable"], "writable", "read-only, so apt cannot install")


def _trial(options: Options, scratch: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    Store.create(scratch / "store" / "store.sqlite3", Author("doctor", "trial")).close()
    store = str(scratch / "store" / "store.sqlite3")
    spec = Spec(str(scratch / "container"), store, Limits(), options, str(scratch / "progress"))
    spec, output = replace(spec, throwaway=True, supervisor=os.getpid()), scratch / "trial.output"
    try:
        started = client.start(spec, nullcontext(spec.system)) or {}
        with closing(client.Call(spec.folder)) as call, output.open("wb") as file:
            command = client.Command("trial", "doctor", _PROBE, str(output), timeout_ms=30_000)
            call.send_command(command, file.fileno())
            result = call.result()
    except (client.NotRunning, ConnectionError) as error:
        raise DeskhandError("EUNAVAILABLE", "The trial container died.") from error
    finally:
        client.stop(spec.folder)
    said = b"".join(record.data for record in OutputReader(output).records())
    if result["status"] != "completed":
        message = f"A trial command failed: {said.decode(errors='replace')[-300:]}"
        raise DeskhandError("EUNAVAILABLE", message)
    return started, json.loads(said)
