"""The routes that carry raw bytes: a workspace's /files/{path} and /archive."""

import re

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.http.response import HttpResponseBase
from django.utils.http import http_date
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter
from rest_framework import serializers

from deskhand import records
from primitives import paths
from primitives.errors import DeskhandError
from workspaces.api import streams
from workspaces.api.asgi import streams_body
from workspaces.api.endpoint import Call, Endpoint, Json, W, route
from workspaces.api.entries import (
    Nanoseconds,
    SourceQuery,
    render_conflicts,
    render_skipped,
    render_written,
)
from workspaces.api.errors import error_response
from workspaces.api.parsing import Mode, Query, Text, WorkspacePath
from workspaces.services import reading, uploads, writing
from workspaces.store.archives import names
from workspaces.store.text import Encoding

_RAW = "application/octet-stream"
_LISTED = 100
_CONDITIONS = [OpenApiParameter(n, location="header") for n in ("If-Match", "If-None-Match")]
_RANGE = OpenApiParameter("Range", location="header", description="One range of bytes.")


class ReadQuery(Query):
    revision = serializers.IntegerField(min_value=0, default=None)


class WriteQuery(Query):
    mode = Mode(default=None, help_text="Default: the file's own, or 0644.")
    mtime_ns = Nanoseconds()


class DeleteQuery(Query):
    recursive = serializers.BooleanField(default=False)


class ImportQuery(Query):
    path = WorkspacePath(default=b"")
    replace = serializers.BooleanField(default=False, help_text="Empty `path` first.")
    encoding = Text(
        default=None,
        allow_blank=True,
        help_text="Of names that the archive does not mark as UTF-8, such as Shift_JIS or CP850. "
        "`binary` keeps their bytes.",
    )
    keep_mac_metadata = serializers.BooleanField(
        default=False, help_text="Store `__MACOSX` and AppleDouble `._` files too."
    )

    def validate_encoding(self, name: str | None) -> Encoding | None:
        return names.named(name) if name else None


def path_in_url(path: str) -> bytes:
    """Parses a path as in JSON, so an absolute one must start with /workspace."""
    field = WorkspacePath()
    field.field_name = "path"
    return field.to_internal_value(path).rstrip(b"/")


def condition_of(request: HttpRequest) -> writing.Condition:
    """Parses If-Match and If-None-Match, whose hashes may come with or without quotes."""

    def tags(header: str) -> frozenset[str]:
        return frozenset(tag.strip().removeprefix("W/").strip('"') for tag in header.split(","))

    match, none_match = (request.headers.get(name) for name in ("If-Match", "If-None-Match"))
    return writing.Condition(
        None if match is None else tags(match), tags(none_match) if none_match else frozenset()
    )


def require_plain_body(request: HttpRequest) -> None:
    """Refuses the bodies that would be stored as something other than what the sender meant."""
    if "Content-Range" in request.headers:
        raise DeskhandError("EINVAL", "Content-Range is not supported. Send the whole file.")
    if request.content_type == "multipart/form-data":
        raise DeskhandError("EINVAL", "Send the bytes themselves, not a form: curl -T FILE.")


def _requested_range(request: HttpRequest, size: int, etag: str) -> range | None:
    """Returns None for the whole file. HTTP lets it ignore a Range that it does not understand."""
    found = re.fullmatch(r"bytes=([0-9]{0,30})-([0-9]{0,30})", request.headers.get("Range", ""))
    if not found or not any(found.groups()) or request.headers.get("If-Range", etag) != etag:
        return None
    first, last = found.groups()
    if not first:
        return range(max(size - int(last), 0), size)
    if last and int(last) < int(first):
        return None
    return range(min(int(first), size), min(int(last) + 1, size) if last else size)


class File(Endpoint, path=W + r"/files/(?P<path>[\s\S]+)"):
    @route(
        reading.READ,
        "Read a file",
        query=ReadQuery,
        replies={(200, _RAW): OpenApiTypes.BINARY, (206, _RAW): OpenApiTypes.BINARY, 304: None},
        parameters=[*_CONDITIONS, _RANGE],
    )
    def get(self, call: Call, path: str) -> HttpResponseBase:
        """HEAD gives the same headers."""
        source = reading.Source(call.workspace, path_in_url(path), call.query["revision"])
        file = reading.open_file(call.actor, source)
        node, condition = file.entry.node, condition_of(call.request)
        etag = f'"{node.data.hex()}"'
        span = _requested_range(call.request, node.size, etag)
        response: HttpResponseBase
        if error := condition.mismatch(node, source.path):
            response = error_response(error)
        elif condition.excludes(node):
            response = HttpResponse(status=304)
        elif span is not None and not span:
            message = f"The range lies past the end of the file, which has {node.size} bytes."
            response = error_response(DeskhandError("ERANGE", message, source.path))
            response["Content-Range"] = f"bytes */{node.size}"
        else:
            sent = span or range(node.size)
            name = paths.split(source.path)[1]
            response = streams.download(file.read(sent.start, sent.stop), name)
            response["Content-Length"] = len(sent)
            if span:
                response.status_code = 206
                response["Content-Range"] = f"bytes {span.start}-{span.stop - 1}/{node.size}"
        response["ETag"] = etag
        response["Accept-Ranges"] = "bytes"
        response["Last-Modified"] = http_date(node.mtime_ns // 10**9)
        response["Deskhand-Revision"] = file.revision
        return response

    @route(
        uploads.WRITE,
        "Write a file",
        query=WriteQuery,
        replies={200: records.Written, 201: records.Written},
        request={_RAW: OpenApiTypes.BINARY},
        parameters=_CONDITIONS,
    )
    @streams_body
    def put(self, call: Call, path: str) -> HttpResponse:
        """Makes missing parents, and writes through symlinks."""
        require_plain_body(call.request)
        upload = uploads.FileUpload(
            call.actor,
            call.workspace,
            path_in_url(path),
            condition=condition_of(call.request),
            size=streams.declared_size(call.request),
            **call.query,
        )

        def render(written: writing.Written) -> HttpResponse:
            response = JsonResponse(render_written(written), status=201 if upload.creates else 200)
            response["ETag"] = f'"{written.entry.node.data.hex()}"'
            return response

        return streams.receive(upload, render)

    @route(
        writing.DELETE,
        "Delete a file, link or directory",
        query=DeleteQuery,
        replies={200: records.PathAt},
        parameters=_CONDITIONS,
    )
    def delete(self, call: Call, path: str) -> Json:
        revision, entry = writing.delete(
            call.actor,
            call.workspace,
            path_in_url(path),
            condition=condition_of(call.request),
            **call.query,
        )
        return {"path": paths.absolute(entry.path), "revision": revision.number}


class Archive(Endpoint, path=W + "/archive"):
    @route(
        reading.EXPORT,
        "Download a tree as a tar file",
        query=SourceQuery,
        replies={(200, streams.TAR): OpenApiTypes.BINARY},
    )
    def get(self, call: Call) -> HttpResponseBase:
        tree = reading.open_archive(call.actor, reading.Source(call.workspace, **call.query))
        response = streams.download_tree(tree)
        response["Deskhand-Revision"] = tree.revision
        return response

    @route(
        uploads.IMPORT,
        "Unpack a zip or tar file",
        query=ImportQuery,
        replies={200: records.Imported},
        request={_RAW: OpenApiTypes.BINARY},
    )
    @streams_body
    def put(self, call: Call) -> HttpResponse:
        """The import is one revision. If any entry is refused, nothing changes."""
        require_plain_body(call.request)
        size = streams.declared_size(call.request)
        upload = uploads.ArchiveUpload(call.actor, call.workspace, size=size, **call.query)
        return streams.receive(upload, _render_import)


def _render_import(imported: uploads.Imported) -> HttpResponse:
    fields = {
        "revision": imported.revision.number,
        "entries": imported.unpacked.entries,
        "conflicts": render_conflicts(imported.revision.conflicts),
        "skipped": render_skipped(list(imported.unpacked.skipped.items())[:_LISTED]),
    }
    return JsonResponse(fields)
