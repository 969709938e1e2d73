"""The service filesystem.Filesystem: all that is done to files but reading and writing them."""

import asyncio
import posixpath
import stat
import time
from collections.abc import AsyncIterator, Callable

from django.conf import settings
from django.http import HttpResponse, JsonResponse
from django.http.response import HttpResponseBase
from rest_framework import serializers

from computerd.inside.home import USER_HOME
from execution import output
from execution.api import following
from execution.models import Execution
from execution.services import container_files, executions
from primitives import paths
from primitives.errors import DeskhandError
from toolkit.e2b.api import connect
from toolkit.e2b.api.endpoint import Call, Json
from toolkit.e2b.api.processes import require_sound
from toolkit.e2b.models import Watcher
from toolkit.e2b.services import credentials, files, watchers
from workspaces.api.asgi import Deferred, in_thread
from workspaces.api.entries import format_time
from workspaces.api.parsing import StrictFields, Text
from workspaces.store.nodes import DIRECTORY, FILE, SYMLINK

_SERVICE = "filesystem.Filesystem"
_KINDS = {
    FILE: ("FILE_TYPE_FILE", stat.S_IFREG),
    DIRECTORY: ("FILE_TYPE_DIRECTORY", stat.S_IFDIR),
    SYMLINK: ("FILE_TYPE_SYMLINK", stat.S_IFLNK),
}
_DEEPEST = 256
_WATCH_SECONDS = 0.5


class SandboxPath(Text):
    """An empty one is left out of the message, and means the home directory."""

    def __init__(self) -> None:
        most = settings.LIMITS.path_bytes
        super().__init__(allow_blank=True, default="", max_length=most)

    def run_validation(self, data: object = serializers.empty) -> bytes:
        return files.absolute(super().run_validation(data))


class AtPath(StrictFields):
    path = SandboxPath()


class Listing(AtPath):
    depth = serializers.IntegerField(min_value=0, default=1)


class Move(StrictFields):
    source = SandboxPath()  # type: ignore[assignment]
    destination = SandboxPath()


class Watch(AtPath):
    recursive = serializers.BooleanField(default=False)
    includeEntry = serializers.BooleanField(default=False)
    allowNetworkMounts = serializers.BooleanField(required=False)  # No mount is left out.


class Polled(StrictFields):
    watcherId = serializers.UUIDField()


def shown(path: bytes) -> str:
    """The protocol has no way to carry bytes that are not UTF-8."""
    return path.decode(errors="replace")


def _entry(found: files.Described) -> Json:
    """As on E2B, a link has the type of what it leads to."""
    path, node, target = found
    entry = {
        "name": shown(posixpath.basename(path)),
        "path": shown(path),
        "type": _KINDS[(target or found).node.kind][0],
        "size": str(node.size),
        "mode": node.mode,
        "permissions": stat.filemode(_KINDS[node.kind][1] | node.mode),
        "modifiedTime": format_time(node.mtime_ns),
    }
    if node.kind == SYMLINK:
        entry |= {"isSymlink": True, "symlinkTarget": shown(target.path if target else node.data)}
    return entry


def _stat(call: Call, path: bytes) -> Json:
    return {"entry": _entry(files.stat(call.actor, call.workspace, path))}


@connect.unary(f"{_SERVICE}/Stat", container_files.READ, AtPath)
def describe(call: Call) -> Json:
    return _stat(call, call.body["path"])


@connect.unary(f"{_SERVICE}/ListDir", container_files.READ, Listing)
def list_directory(call: Call) -> Json:
    depth = min(call.body["depth"], _DEEPEST)
    found = files.list_directory(call.actor, call.workspace, call.body["path"], depth)
    return {"entries": list(map(_entry, found))}


def _when_done(call: Call, command: Execution, reply: Callable[[], Json]) -> HttpResponse:
    def render(ended: Execution) -> HttpResponse:
        require_sound(call, ended)
        if ended.exit_code:
            said = b"".join(output.read_stream(ended.output_path, "stderr", 1000))
            raise DeskhandError("EINVAL", shown(said).strip() or f"It was {ended.status}.")
        return JsonResponse(reply())

    return Deferred(lambda _: following.when_final(command, render))


@connect.unary(f"{_SERVICE}/MakeDir", executions.START, AtPath)
def make_directory(call: Call) -> HttpResponse:
    command = files.make_directory(call.actor, call.workspace, call.body["path"])
    return _when_done(call, command, lambda: _stat(call, call.body["path"]))


@connect.unary(f"{_SERVICE}/Move", executions.START, Move)
def move(call: Call) -> HttpResponse:
    command = files.move(call.actor, call.workspace, **call.body)
    return _when_done(call, command, lambda: _stat(call, call.body["destination"]))


@connect.unary(f"{_SERVICE}/Remove", executions.START, AtPath)
def remove(call: Call) -> HttpResponse:
    return _when_done(call, files.remove(call.actor, call.workspace, call.body["path"]), dict)


def _watcher(call: Call, *, is_polled: bool) -> Watcher:
    options = {"is_recursive": call.body["recursive"], "has_entries": call.body["includeEntry"]}
    path = call.body["path"]
    return watchers.start(call.actor, call.sandbox, path, is_polled=is_polled, **options)


def _event(watcher: Watcher, event: watchers.Event) -> Json:
    name = shown(paths.relative(event.path, bytes(watcher.path)))
    told: Json = {"name": name, "type": f"EVENT_TYPE_{event.kind.upper()}"}
    if watcher.has_entries and event.node:
        path = paths.join(USER_HOME.encode(), event.path)
        told["entry"] = _entry(files.Described(path, event.node))
    return told


@connect.streaming(f"{_SERVICE}/WatchDir", watchers.WATCH, Watch)
def watch(call: Call) -> HttpResponseBase:
    watcher = _watcher(call, is_polled=False)

    def poll() -> bytes:
        credentials.require_still_running(call.sandbox.pk)
        events = (_event(watcher, one) for one in watchers.advance(watcher))
        return b"".join(connect.frame({"filesystem": one}) for one in events)

    async def frames() -> AsyncIterator[bytes]:
        yield connect.frame({"start": {}})
        last_sent = time.monotonic()
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            batch = await in_thread(poll)
            if batch or time.monotonic() - last_sent > following.KEEP_ALIVE_SECONDS:
                yield batch or connect.frame({"keepalive": {}})
                last_sent = time.monotonic()

    return connect.stream(frames())


@connect.unary(f"{_SERVICE}/CreateWatcher", watchers.WATCH, Watch)
def create_watcher(call: Call) -> Json:
    return {"watcherId": _watcher(call, is_polled=True).id.hex}


@connect.unary(f"{_SERVICE}/GetWatcherEvents", watchers.WATCH, Polled)
def poll_watcher(call: Call) -> Json:
    watcher, events = watchers.poll(call.actor, call.sandbox, call.body["watcherId"])
    return {"events": [_event(watcher, one) for one in events]}


@connect.unary(f"{_SERVICE}/RemoveWatcher", watchers.WATCH, Polled)
def remove_watcher(call: Call) -> Json:
    watchers.stop(call.actor, call.sandbox, call.body["watcherId"])
    return {}
