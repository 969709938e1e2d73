"""The route for any file in a workspace's container."""

import math

from django.http import HttpResponse, JsonResponse
from django.http.response import HttpResponseBase
from drf_spectacular.types import OpenApiTypes

from deskhand import records
from execution.api.containers import BackendQuery
from execution.services import container_files
from execution.services.container_files import Source
from primitives import paths
from workspaces.api import streams
from workspaces.api.asgi import streams_body
from workspaces.api.endpoint import Call, Endpoint, Json, W, route
from workspaces.api.files import DeleteQuery, WriteQuery, require_plain_body
from workspaces.api.parsing import ContainerPath
from workspaces.services import reading, uploads, writing
from workspaces.store import Entry

_RAW = "application/octet-stream"


class ContainerWriteQuery(BackendQuery, WriteQuery):
    mtime_ns = None  # type: ignore[assignment]


class ContainerDeleteQuery(BackendQuery, DeleteQuery):
    pass


def _located(call: Call, path: str, follow: bool = True) -> reading.Source:
    parsed = ContainerPath().to_internal_value("/" + path.lstrip("/"))
    if not paths.is_outside(parsed) and call.workspace.limits.is_below_local(parsed):
        parsed = paths.join(paths.MOUNT, parsed)
    return container_files.locate(call.actor, call.workspace, parsed, call.query["backend"], follow)


def _render(entry: Entry, revision: int | None = None) -> Json:
    return {"path": paths.absolute(entry.path), "size": entry.node.size, "revision": revision}


class ContainerFile(Endpoint, path=W + r"/container/files/(?P<file>[\s\S]+)"):
    @route(
        container_files.READ,
        "Read a file in the container",
        query=BackendQuery,
        replies={(200, _RAW): OpenApiTypes.BINARY},
    )
    def get(self, call: Call, file: str) -> HttpResponseBase:
        """The path starts at the container's root. A container that has stopped is started."""
        found: container_files.Download | reading.Download
        if isinstance(source := _located(call, file), Source):
            found = container_files.open_file(call.actor, source, math.inf)
        else:
            found = reading.open_file(call.actor, source)
        return streams.download(found.read(), paths.split(source.path)[1])

    @route(
        container_files.WRITE,
        "Write a file in the container",
        query=ContainerWriteQuery,
        replies={200: records.ContainerFile, 201: records.ContainerFile},
        request={_RAW: OpenApiTypes.BINARY},
    )
    @streams_body
    def put(self, call: Call, file: str) -> HttpResponse:
        """Makes missing parents. Outside /workspace there is no history, so `revision` is null."""
        require_plain_body(call.request)
        mode = call.query["mode"]

        def reply(creates: bool, entry: Entry, revision: int | None = None) -> HttpResponse:
            return JsonResponse(_render(entry, revision), status=201 if creates else 200)

        if isinstance(source := _located(call, file), Source):
            outside = container_files.Upload(call.actor, source, mode)
            return streams.receive(outside, lambda entry: reply(outside.creates, entry))
        inside = uploads.FileUpload(call.actor, call.workspace, source.path, mode=mode)
        return streams.receive(inside, lambda w: reply(inside.creates, w.entry, w.revision.number))

    @route(
        container_files.DELETE,
        "Delete a file in the container",
        query=ContainerDeleteQuery,
        replies={200: records.ContainerFile},
    )
    def delete(self, call: Call, file: str) -> Json:
        recursive = call.query["recursive"]
        if isinstance(source := _located(call, file, follow=False), Source):
            return _render(container_files.delete(call.actor, source, recursive))
        revision, entry = writing.delete(
            call.actor, call.workspace, source.path, recursive=recursive
        )
        return _render(entry, revision.number)
