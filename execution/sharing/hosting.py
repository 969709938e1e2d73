"""Bare repositories on disk, and the process that works on one."""

import fcntl
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from django.conf import settings

from computerd.gateway import Caller
from workspaces.store import DeskhandError
from workspaces.store.store import sync_folder

_PASSED_ON = ("PYTHONPATH", "LD_LIBRARY_PATH")
_SLACK_BYTES = 16 << 20
_turns = threading.Semaphore(8)  # Each may use as much memory as an isolate.


def make(folder: Path, branch: str = "main") -> None:
    for part in ("objects/pack", "refs"):
        (folder / part).mkdir(parents=True)
    for name, text in {"HEAD": f"ref: refs/heads/{branch}\n", "packed-refs": ""}.items():
        with (folder / name).open("w") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
    for made in (folder / "objects", folder, folder.parent, folder.parent.parent):
        sync_folder(made)


def files_of(folder: Path) -> list[Path]:
    return [folder / "HEAD", folder / "packed-refs", *sorted(folder.glob("objects/pack/pack-*"))]


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in files_of(folder))


def refs_of(folder: Path) -> tuple[str, dict[str, str]]:
    """The default branch, and every ref. Each file is replaced whole, so this needs no lock."""
    head, refs = ((folder / name).read_text(errors="replace") for name in ("HEAD", "packed-refs"))
    pairs = (line.split(" ", 1) for line in refs.split("\n") if line)
    return head.strip().removeprefix("ref: refs/heads/"), {name: sha for sha, name in pairs}


@contextmanager
def locked(folder: Path, *, to_change: bool) -> Iterator[None]:
    try:
        fd = os.open(folder, os.O_RDONLY)
    except FileNotFoundError:
        raise DeskhandError("ENOENT", "The artifact has been deleted.") from None
    try:
        fcntl.flock(fd, fcntl.LOCK_EX if to_change else fcntl.LOCK_SH)
        if not (folder / "HEAD").exists():
            raise DeskhandError("ENOENT", "The artifact has been deleted.")
        yield
    finally:
        os.close(fd)


def work(
    verb: str, folder: Path, body: IO[bytes] | None, out: IO[bytes] | None, **more: Any
) -> dict[str, Any]:
    limits = settings.ISOLATE
    job = more | {"verb": verb, "folder": str(folder), "memory": limits.memory_bytes}
    job["file_bytes"] = 2 * (size_of(folder) + more.get("room", 0)) + _SLACK_BYTES
    job["file_bytes"] += settings.LIMITS.workspace_bytes * (verb != "git-receive-pack")
    environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    with _turns, tempfile.TemporaryDirectory(dir=scratch_folder()) as scratch:
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-m", "execution.sharing.bare"],
                stdin=body or subprocess.DEVNULL,
                stdout=out or subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env=environment | {"JOB": json.dumps(job), "TMPDIR": scratch},
                timeout=limits.timeout_ms / 1000,
                check=False,
            )
        except subprocess.TimeoutExpired:
            limit = f"{limits.timeout_ms} ms (DESKHAND_ISOLATE_TIMEOUT_MS)"
            raise DeskhandError("ETIMEDOUT", f"Work on a repository may take {limit}.") from None
    # It exits otherwise only where native code could get no memory.
    outcome = {"code": "ENOMEM"} if done.returncode else json.loads(done.stderr.splitlines()[-1])
    if outcome.get("code") == "ENOMEM":
        limit = f"{limits.memory_bytes} bytes of memory (DESKHAND_ISOLATE_MEMORY_BYTES)"
        raise DeskhandError("EFBIG", f"Work on a repository may use {limit}, and ran out.")
    if outcome.get("code") == "EDQUOT":
        raise DeskhandError("EDQUOT", too_large(more.get("room", 0)))
    if "code" in outcome:
        raise DeskhandError(outcome["code"], outcome["message"])
    return dict(outcome["result"])


def too_large(room: int) -> str:
    return f"The workspace has room for {max(room, 0)} more bytes (DESKHAND_MAX_WORKSPACE_BYTES)."


def scratch_folder() -> Path:
    """On the same file system as the repositories. Each start empties it."""
    folder = Path(settings.DATA_DIR, "transfers")
    folder.mkdir(0o700, exist_ok=True)
    return folder


def _from(url: str, ref: str, caller: Caller, room: int) -> dict[str, Any]:
    address = str(settings.GATEWAY_SOCKET)
    return {"url": url, "ref": ref, "address": address, "caller": caller, "room": room}


def copy(folder: Path, url: str, ref: str, caller: Caller, room: int) -> None:
    work("import", folder, None, None, **_from(url, ref, caller, room))


def export(url: str, ref: str, caller: Caller, most_bytes: int, into: IO[bytes]) -> str:
    """Writes one commit's tree as a tar file, and gives the commit's id. `into` is a real file."""
    into.flush()
    with tempfile.TemporaryDirectory(dir=scratch_folder()) as scratch:
        make(folder := Path(scratch, "repository"))
        return str(
            work("export", folder, None, into, **_from(url, ref, caller, most_bytes))["commit"]
        )
