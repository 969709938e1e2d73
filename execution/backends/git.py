"""The JavaScript module `ws:git`.

Each call runs the shell's git on the caller's draft, in an isolate of its own. That gives git the
isolate's limits and its filter of system calls.
"""

import posixpath
import shlex
import threading
from collections.abc import Callable
from contextlib import closing
from typing import Any

from rest_framework import serializers

from execution.backends.base import Invocation, checked_source
from execution.backends.isolate import network_of, pool
from isolates.files import Files
from isolates.host import Run
from isolates.limits import Limits
from primitives import frames
from primitives.errors import DeskhandError
from workspaces.api.parsing import Environment, StrictFields, Text, checked

_LOG = ("oid", "parents", "author", "email", "date", "message")


def command(argv: list[str]) -> str:
    return checked_source(shlex.join(["git", *argv[argv[:1] == ["git"] :]]), "argv")


def _texts(**options: Any) -> serializers.ListField:
    return serializers.ListField(child=Text(allow_blank=True), **options)


class _InRepository(StrictFields):
    dir = Text(default=".")


class _Cli(StrictFields):
    argv = _texts()
    cwd = Text(default=".")
    env = Environment(default=dict)
    stdin = Text(default="", allow_blank=True)


class _Clone(_InRepository):
    url = Text()
    ref = Text(default="")
    depth = serializers.IntegerField(min_value=1, default=None)


class _Paths(_InRepository):
    paths = _texts(default=list)


class _Diff(_Paths):
    ref = Text(default="")
    staged = serializers.BooleanField(default=False)


class _Log(_Paths):
    ref = Text(default="HEAD")
    depth = serializers.IntegerField(min_value=1, default=100)


class _Author(StrictFields):
    name = Text()
    email = Text()


class _Commit(_InRepository):
    message = Text()
    author = _Author(default=None)
    all = serializers.BooleanField(default=False)
    allow_empty = serializers.BooleanField(default=False)


def _revision(ref: str) -> list[str]:
    if ref.startswith("-"):
        raise DeskhandError("EINVAL", "ref cannot start with a dash.")
    return [ref] * bool(ref)


class Git:
    def __init__(self, invocation: Invocation, run: Run, files: Files, limits: Limits) -> None:
        self._invocation, self._run, self._files, self._limits = invocation, run, files, limits
        self._one_at_a_time = threading.Lock()  # The shell's git uses no lock files.

    def exports(self) -> dict[str, Callable[..., Any]]:
        names = ("clone", "status", "diff", "log", "add", "commit", "cli")
        return {name: getattr(self, name) for name in names}

    def cli(self, options: Any = None, more: Any = None) -> dict[str, Any]:
        is_short = isinstance(options, list)
        asked = checked(_Cli, more, argv=options) if is_short else checked(_Cli, options)
        cwd = posixpath.normpath(posixpath.join(self._invocation.cwd, asked["cwd"]))
        if not f"{cwd}/".startswith("/workspace/"):
            raise DeskhandError("EACCES", f"{cwd} is outside /workspace.")
        request = {"source": command(["-C", cwd, *asked["argv"][asked["argv"][:1] == ["git"] :]])}
        start = frames.encode(
            request | {"cwd": "/workspace", "env": self._invocation.env | asked["env"]},
            asked["stdin"].encode(),
        )
        printed = {1: bytearray(), 2: bytearray()}
        with self._one_at_a_time:
            with self._run.turn():  # This raises once the execution has ended.
                memory = self._limits.memory_bytes
            with (
                closing(pool().take("shell", memory)) as isolate,
                closing(network_of(self._invocation.execution)) as network,
            ):
                run = Run(isolate, self._limits, lambda n, data: printed[n].extend(data), self._run)
                ending = run.serve(start, self._invocation.timeout_ms, self._files, network)
        threading.Thread(target=pool().refill, args=("shell", memory), daemon=True).start()
        if ending.error and ending.error.code != "ENOTSUP":
            raise DeskhandError(ending.error.code, ending.error.message)
        stdout, stderr = (printed[stream].decode(errors="replace") for stream in (1, 2))
        return {"exitCode": ending.exit_code, "stdout": stdout, "stderr": stderr}

    def _output(self, folder: str, *argv: str) -> str:
        done = self.cli({"argv": list(argv), "cwd": folder})
        if done["exitCode"]:
            message = (done["stderr"] or done["stdout"]).strip()[-1000:]
            raise DeskhandError("EGIT", message or f"git exited with {done['exitCode']}.")
        return str(done["stdout"])

    def clone(self, options: Any = None) -> dict[str, str]:
        asked = checked(_Clone, {"url": options} if isinstance(options, str) else options)
        flags = ["--depth", str(asked["depth"])] * bool(asked["depth"])
        flags += ["--branch", asked["ref"]] * bool(asked["ref"])
        self._output(".", "clone", "-q", *flags, "--", asked["url"], asked["dir"])
        return {"dir": posixpath.normpath(posixpath.join(self._invocation.cwd, asked["dir"]))}

    def status(self, options: Any = None) -> list[dict[str, str]]:
        folder, found = checked(_InRepository, options)["dir"], []
        words = iter(
            self._output(folder, "status", "--porcelain=v1", "-z", "-uall").split("\0")[:-1]
        )
        for word in words:
            moved = {"from": next(words)} if {*word[:2]} & {*"RC"} else {}
            found.append({"path": word[3:], "index": word[0], "worktree": word[1], **moved})
        return found

    def diff(self, options: Any = None) -> str:
        asked = checked(_Diff, options)
        flags = ["--cached"] * asked["staged"] + _revision(asked["ref"])
        return self._output(asked["dir"], "diff", *flags, "--", *asked["paths"])

    def log(self, options: Any = None) -> list[dict[str, Any]]:
        asked = checked(_Log, options)
        flags = ["-z", "--format=%H%x1f%P%x1f%an%x1f%ae%x1f%aI%x1f%B", f"-n{asked['depth']}"]
        text = self._output(
            asked["dir"], "log", *flags, *_revision(asked["ref"]), "--", *asked["paths"]
        )
        rows = (
            dict(zip(_LOG, one.split("\x1f", 5), strict=False)) for one in text.split("\0")[:-1]
        )
        return [row | {"parents": row.get("parents", "").split()} for row in rows]

    def add(self, options: Any = None) -> None:
        listed = [options] if isinstance(options, str) else options
        asked = checked(_Paths, {"paths": listed} if isinstance(listed, list) else listed)
        self._output(asked["dir"], "add", "-A", "--", *(asked["paths"] or ["."]))

    def commit(self, options: Any = None) -> dict[str, str]:
        asked = checked(_Commit, {"message": options} if isinstance(options, str) else options)
        flags = ["-a"] * asked["all"] + ["--allow-empty"] * asked["allow_empty"]
        flags += (
            ["--author", "{name} <{email}>".format(**asked["author"])] if asked["author"] else []
        )
        self._output(asked["dir"], "commit", "-q", *flags, "-m", asked["message"])
        return {"oid": self._output(asked["dir"], "rev-parse", "HEAD").strip()}
