"""The server's side of the Connect protocol, in JSON alone.

Its library works from generated classes, which would need a copy of E2B's definitions.
"""

import json
import struct
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse, StreamingHttpResponse

from execution.api import following
from primitives.errors import DeskhandError
from toolkit.e2b.api import endpoint
from toolkit.e2b.api.endpoint import Handler, Json
from workspaces.access import Action
from workspaces.api.parsing import StrictFields, parse_json
from workspaces.errors import as_deskhand_error

_STREAM = "application/connect+json"
_HEADER = struct.Struct("!BI")
_MESSAGE, _END = 0, 2
_BY_STATUS = {
    400: "invalid_argument",
    401: "unauthenticated",
    403: "permission_denied",
    404: "not_found",
    408: "deadline_exceeded",
    429: "resource_exhausted",
    500: "internal",
    501: "unimplemented",
    502: "unavailable",
    503: "unavailable",
}


def frame(message: Json, flags: int = _MESSAGE) -> bytes:
    data = json.dumps(message).encode()
    return _HEADER.pack(flags, len(data)) + data


class Frames:
    """It cuts a body into messages, however that arrives."""

    def __init__(self) -> None:
        self._waiting = bytearray()

    def feed(self, data: bytes) -> Iterator[Json]:
        self._waiting += data
        while len(self._waiting) >= _HEADER.size:
            flags, size = _HEADER.unpack_from(self._waiting)
            if flags != _MESSAGE:
                raise DeskhandError("EINVAL", "A request's frames must be plain messages.")
            if size > settings.MAX_JSON_BYTES:
                limit = f"{settings.MAX_JSON_BYTES} bytes (DESKHAND_MAX_JSON_BYTES)"
                raise DeskhandError("E2BIG", f"A message may be at most {limit}.")
            if len(self._waiting) < (end := _HEADER.size + size):
                return
            message = bytes(self._waiting[_HEADER.size : end])
            del self._waiting[:end]
            yield parse_json(message)

    def close(self) -> None:
        if self._waiting:
            raise DeskhandError("EINVAL", "The request ends inside a frame.")


def _error(failure: Exception) -> tuple[int, Json]:
    error = as_deskhand_error(failure)
    status = endpoint.plain_failure(error).status_code
    code = "already_exists" if error.code == "EEXIST" else _BY_STATUS.get(status)
    return status, {"code": code or "failed_precondition", "message": error.message}


def end(failure: Exception | None = None) -> bytes:
    return frame({"error": _error(failure)[1]} if failure else {}, _END)


def require_json(request: HttpRequest) -> None:
    is_plain = request.headers.get("Content-Encoding", "identity") == "identity"
    if not (is_plain and str(request.content_type).endswith("json")):
        raise endpoint.unsupported("Send JSON, without compression. The SDKs do.")


def _whole_body(request: HttpRequest) -> Any:
    require_json(request)
    return parse_json(request.body)


def _only_frame(request: HttpRequest) -> Json:
    require_json(request)
    frames = Frames()
    messages = list(frames.feed(request.body))
    frames.close()
    if len(messages) != 1:
        raise DeskhandError("EINVAL", "This call takes one message.")
    return messages[0]


def _unary_failure(failure: Exception) -> HttpResponse:
    status, error = _error(failure)
    return JsonResponse(error, status=status)


def finished(data: bytes) -> HttpResponse:
    """A stream has the status 200 whatever happens, and its outcome in its last frame."""
    return HttpResponse(data, content_type=_STREAM)


def stream(frames: AsyncIterator[bytes]) -> StreamingHttpResponse:
    async def ending_in_errors() -> AsyncIterator[bytes]:
        try:
            async for piece in frames:
                yield piece
        except Exception as error:
            yield end(error)

    return following.event_stream(ending_in_errors(), _STREAM)


def _rpc(
    name: str, action: Action, body: type[StrictFields] | None, **how: Any
) -> Callable[[Handler], Handler]:
    return endpoint.route("POST", name.replace(".", r"\."), action, "access", body=body, **how)


unary = partial(_rpc, parse=_whole_body, failure=_unary_failure)
streaming = partial(_rpc, parse=_only_frame, failure=lambda error: finished(end(error)))
