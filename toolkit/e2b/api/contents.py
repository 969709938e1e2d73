"""The route /files, which reads and writes contents. It takes an access token or a signature."""

import posixpath
import re
import zlib
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from django.http import HttpResponse, JsonResponse
from django.http.response import HttpResponseBase
from django.utils.http import parse_header_parameters
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError

from execution.services import container_files
from primitives.errors import DeskhandError
from toolkit.e2b.api.endpoint import Call, Json, route, unsupported
from toolkit.e2b.api.filesystem import SandboxPath, shown
from toolkit.e2b.services import files
from workspaces.api import streams
from workspaces.api.asgi import streams_body
from workspaces.api.parsing import Query, Text
from workspaces.api.streams import Receiver

_PIECE_BYTES = 1 << 20
_MOST_HEADER_BYTES = 16 << 10
_GZIP = zlib.MAX_WBITS | 16
_ESCAPED_IN_FORMS = re.compile("%(22|0A|0D)")


class FileQuery(Query):
    path = SandboxPath()
    username = Text(required=False, allow_blank=True)
    signature = Text(required=False)
    signature_expiration = Text(required=False)


class _Form:
    """It uploads each file of a multipart body in turn. Those before a failure stay written."""

    def __init__(self, boundary: bytes, open_file: Callable[[str], Receiver[Any]]) -> None:
        self._open_file = open_file
        self._file: Receiver[Any] | None = None
        self._headers = bytearray()
        self._has_ended = False
        self._parser = MultipartParser(
            boundary,
            {
                "on_part_begin": self._headers.clear,
                "on_header_field": self._add_to_headers,
                "on_header_value": self._add_to_headers,
                "on_header_end": lambda: self._add_to_headers(b"\n", 0, 1),
                "on_headers_finished": self._begin_file,
                "on_part_data": self._write_file,
                "on_part_end": self._end_file,
                "on_end": lambda: setattr(self, "_has_ended", True),
            },
        )

    def _add_to_headers(self, data: bytes, start: int, end: int) -> None:
        self._headers += data[start:end]
        if len(self._headers) > _MOST_HEADER_BYTES:
            raise DeskhandError("E2BIG", "A part's headers are too long.")

    def _begin_file(self) -> None:
        for line in self._headers.decode(errors="replace").split("\n"):
            if line.lower().startswith("content-disposition"):
                options = parse_header_parameters(line)[1]
                if options.get("name") == "file":
                    sent = options.get("filename", "")
                    self._file = self._open_file(_ESCAPED_IN_FORMS.sub(_unquoted, sent))
                    return
        raise DeskhandError("EINVAL", 'Each part of the form must have the name "file".')

    def _write_file(self, data: bytes, start: int, end: int) -> None:
        assert self._file
        self._file.write(data[start:end])

    def _end_file(self) -> None:
        assert self._file
        file, self._file = self._file, None
        file.finish()

    def write(self, data: bytes) -> None:
        try:
            self._parser.write(data)
        except (FormParserError, LookupError) as error:  # A header may name any encoding.
            self._refuse(f"The form is not valid: {error}")

    def _refuse(self, message: str) -> None:
        self.abort(error := DeskhandError("EINVAL", message))
        raise error

    def finish(self) -> None:
        if not self._has_ended:
            self._refuse("The form ends before its last boundary.")

    def abort(self, reason: Exception) -> None:
        if self._file:
            self._file.abort(reason)


def _unquoted(escape: re.Match[str]) -> str:
    return unquote(escape[0])


class _Gunzipped:
    """It passes pieces on one at a time, so the limit on a file's size stops a bomb early."""

    def __init__(self, inner: Receiver[Any]) -> None:
        self._inner, self._zlib = inner, zlib.decompressobj(_GZIP)
        self.abort = inner.abort

    def write(self, data: bytes) -> None:
        try:
            while piece := self._zlib.decompress(data, _PIECE_BYTES):
                self._inner.write(piece)
                data = self._zlib.unconsumed_tail
        except zlib.error:
            self._refuse()
        if self._zlib.unused_data:
            self._refuse()

    def _refuse(self) -> None:
        self.abort(error := DeskhandError("EINVAL", "The body is not one whole gzip stream."))
        raise error

    def finish(self) -> None:
        if not self._zlib.eof:
            self._refuse()
        self._inner.finish()


@route("GET", "files", container_files.READ, "access", query=FileQuery)
def read(call: Call) -> HttpResponseBase:
    found = files.open_file(call.actor, call.workspace, call.query["path"])
    return streams.download(found.read(), posixpath.basename(call.query["path"]))


@route("POST", "files", container_files.WRITE, "access", query=FileQuery)
@streams_body
def write(call: Call) -> HttpResponse:
    """With `path` in the query, a signature covers that file alone, whatever a form calls it."""
    request, has_path = call.request, bool(call.request.GET.get("path"))
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise unsupported("The only Content-Encoding is gzip.")
    if any(name.lower().startswith("x-metadata-") for name in request.headers):
        raise unsupported("Files have no metadata, since extended attributes are not stored.")
    written: list[Json] = []

    def open_file(name: str) -> Receiver[Any]:
        if has_path and written:
            raise DeskhandError("EINVAL", "With `path`, send one file.")
        path = call.query["path"] if has_path else SandboxPath().run_validation(name)
        full = shown(path)
        written.append({"name": posixpath.basename(full), "path": full, "type": "file"})
        return files.upload(call.actor, call.workspace, path)

    upload: Receiver[Any]
    if request.content_type == "multipart/form-data":
        if not 0 < len(boundary := (request.content_params or {}).get("boundary", "")) <= 70:
            raise DeskhandError("EINVAL", "The form needs a boundary of up to 70 characters.")
        upload = _Form(boundary.encode(), open_file)
    else:
        upload = open_file("")
    if encoding == "gzip":
        upload = _Gunzipped(upload)
    return streams.receive(upload, lambda _: JsonResponse(written, safe=False))
