"""Bare repositories on disk, and running the process of `sharing.bare` that works on one."""

import json
import logging
import os
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from django.conf import settings

from computerd.gateway import Caller
from isolates.pool import python_environment
from primitives import disk
from primitives.errors import DeskhandError
from workspaces.store import locks
from workspaces.store.allowance import Allowance

log = logging.getLogger(__name__)

_SLACK_BYTES = 16 << 20
_LOGGED_BYTES = 4000
# Native code aborts when it gets no memory, so only its last words tell that from another crash.
_NO_MEMORY = re.compile("memory allocation|allocate memory|out of memory|MemoryError")
_WAIT_SECONDS = 120
# Each process may use as much memory as an isolate. Those that wait on other servers queue apart.
_slots = {is_fetching: threading.Semaphore(8) for is_fetching in (False, True)}
_BUSY = "Other work on repositories is taking too long. Try again."


def init(folder: Path) -> None:
    """Makes whatever is missing of an empty repository."""
    if (folder / "refs").exists():
        return
    (folder / "objects" / "pack").mkdir(parents=True, exist_ok=True)
    for name, text in {"packed-refs": "", "HEAD": "ref: refs/heads/main\n"}.items():
        with suppress(FileExistsError), (folder / name).open("x") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
    (folder / "refs").mkdir()
    for made in (folder / "objects", folder, folder.parent, folder.parent.parent):
        disk.sync(made)


def pack_files_of(folder: Path) -> list[Path]:
    return sorted(folder.glob("objects/pack/pack-*"))


def files_of(folder: Path) -> list[Path]:
    return [folder / "HEAD", folder / "packed-refs", *pack_files_of(folder)]


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in files_of(folder))


def refs_of(folder: Path) -> tuple[str, dict[str, str]]:
    """Returns the default branch and every ref. Files are replaced whole, so it needs no lock."""
    head, refs = ((folder / name).read_text(errors="replace") for name in ("HEAD", "packed-refs"))
    pairs = (line.split(" ", 1) for line in refs.split("\n") if line)
    return head.strip().removeprefix("ref: refs/heads/"), {name: sha for sha, name in pairs}


def move(folder: Path, to: Path) -> None:
    to.parent.mkdir(exist_ok=True)
    folder.rename(to)
    for changed in (to.parent, to.parent.parent):
        disk.sync(changed)


def exclusive(path: Path) -> AbstractContextManager[None]:
    return locks.held_within(path, _WAIT_SECONDS, _BUSY)


@contextmanager
def locked(folder: Path, *, to_change: bool) -> Iterator[None]:
    lock = locks.held_within(folder, _WAIT_SECONDS, _BUSY, shared=not to_change, is_folder=True)
    with ExitStack() as held:
        try:
            held.enter_context(lock)
            (folder / "HEAD").stat()
        except FileNotFoundError:
            raise DeskhandError("ENOENT", "The artifact has been deleted.") from None
        yield


@contextmanager
def _slot(is_fetching: bool) -> Iterator[None]:
    if not _slots[is_fetching].acquire(timeout=_WAIT_SECONDS):
        raise DeskhandError("EBUSY", _BUSY)
    try:
        yield
    finally:
        _slots[is_fetching].release()


def run(
    verb: str,
    folder: Path,
    body: IO[bytes] | None,
    out: IO[bytes] | None,
    if_full: str = "",
    **more: Any,
) -> dict[str, Any]:
    """Runs `sharing.bare` on a repository. `if_full` is the message for a quota that it meets."""
    limits = settings.ISOLATE
    request = more | {"verb": verb, "folder": str(folder), "memory": limits.memory_bytes}
    request["file_bytes"] = 2 * (size_of(folder) + more.get("room", 0)) + _SLACK_BYTES
    request["file_bytes"] += settings.LIMITS.workspace_bytes * (verb != "git-receive-pack")
    environment = python_environment()
    with _slot("url" in more), tempfile.TemporaryDirectory(dir=scratch_folder()) as scratch:
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-m", "sharing.bare"],
                stdin=body or subprocess.DEVNULL,
                stdout=out or subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env=environment | {"REQUEST": json.dumps(request), "TMPDIR": scratch},
                timeout=limits.timeout_ms / 1000,
                check=False,
            )
        except subprocess.TimeoutExpired:
            limit = f"{limits.timeout_ms} ms (DESKHAND_ISOLATE_TIMEOUT_MS)"
            raise DeskhandError("ETIMEDOUT", f"Work on a repository may take {limit}.") from None
    outcome = _crash(verb, done) if done.returncode else json.loads(done.stderr.splitlines()[-1])
    if outcome.get("code") == "ENOMEM":
        limit = f"{limits.memory_bytes} bytes of memory (DESKHAND_ISOLATE_MEMORY_BYTES)"
        raise DeskhandError("EFBIG", f"Work on a repository may use {limit}, and ran out.")
    if outcome.get("code") == "EDQUOT":
        raise DeskhandError("EDQUOT", if_full or too_large(more.get("room", 0)))
    if "code" in outcome:
        raise DeskhandError(outcome["code"], outcome["message"])
    return dict(outcome["result"])


def _crash(verb: str, done: subprocess.CompletedProcess[bytes]) -> dict[str, Any]:
    said = done.stderr[-_LOGGED_BYTES:].decode(errors="replace").strip()
    log.error("The process for %s ended with status %s: %s", verb, done.returncode, said)
    if _NO_MEMORY.search(said):
        return {"code": "ENOMEM"}
    return {"code": "EINTERNAL", "message": "Work on a repository failed; see the server's log."}


def too_large(room: int) -> str:
    return f"The workspace has room for {max(room, 0)} more bytes (DESKHAND_MAX_WORKSPACE_BYTES)."


def scratch_folder() -> Path:
    """The folder is on the same file system as the repositories. Each start empties it."""
    folder = Path(settings.DATA_DIR, "transfers")
    folder.mkdir(0o700, exist_ok=True)
    return folder


def _remote(url: str, ref: str, caller: Caller, room: int) -> dict[str, Any]:
    address = str(settings.GATEWAY_SOCKET)
    return {"url": url, "ref": ref, "address": address, "caller": caller, "room": room}


def import_url(folder: Path, url: str, ref: str, caller: Caller, room: Allowance) -> None:
    run("import", folder, None, None, room.refusal, **_remote(url, ref, caller, room.most_bytes))


def export(url: str, ref: str, caller: Caller, most_bytes: int, into: IO[bytes]) -> str:
    """Writes one commit's tree as a tar into a real file, and returns the commit's id."""
    into.flush()
    with tempfile.TemporaryDirectory(dir=scratch_folder()) as scratch:
        init(folder := Path(scratch, "repository"))
        exported = run("export", folder, None, into, **_remote(url, ref, caller, most_bytes))
    return str(exported["commit"])
