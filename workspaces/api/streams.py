"""Bodies of any size, in and out, in constant memory."""

from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

from django.http import HttpRequest, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.utils.http import content_disposition_header

from primitives import paths
from workspaces.api.asgi import Body, Deferred, in_thread
from workspaces.services.reading import Download

TAR = "application/x-tar"
_BATCH_BYTES = 1 << 20

T = TypeVar("T", covariant=True)


class Receiver(Protocol[T]):
    def write(self, data: bytes) -> None: ...
    def finish(self) -> T: ...
    def abort(self, reason: Exception) -> None: ...


def declared_size(request: HttpRequest) -> int:
    size = request.META.get("CONTENT_LENGTH", "")
    return int(size) if size.isdigit() else 0


def receive(upload: Receiver[T], render: Callable[[T], HttpResponseBase]) -> Deferred:
    async def finish(body: Body) -> HttpResponseBase:
        batch = bytearray()
        try:
            async for piece in body:
                batch += piece
                if len(batch) >= _BATCH_BYTES:
                    await in_thread(upload.write, bytes(batch))
                    batch.clear()
        except Exception as error:
            await in_thread(upload.abort, error)
            raise
        return await in_thread(commit, bytes(batch))

    def commit(rest: bytes) -> HttpResponseBase:
        upload.write(rest)
        return render(upload.finish())

    return Deferred(finish)


def download(
    pieces: Iterator[bytes], name: bytes, content_type: str = "application/octet-stream"
) -> StreamingHttpResponse:
    response = StreamingHttpResponse(pieces, content_type=content_type)
    # An agent's HTML or SVG must never run on this origin.
    filename = paths.printable(name)
    response["Content-Disposition"] = content_disposition_header(True, filename) or "attachment"
    response["Content-Security-Policy"] = "sandbox; default-src 'none'"
    return response


def download_tree(tree: Download) -> StreamingHttpResponse:
    name = paths.split(tree.entry.path)[1] or tree.workspace.name.encode()
    return download(tree.pack(), name + b".tar", TAR)
