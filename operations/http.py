"""uvicorn's fast HTTP parser, with the bound on headers that it lacks."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_HEAD_BYTES = 128 * 1024


class BoundedProtocol(HttpToolsProtocol):
    _unparsed = 0  # Since the last piece of a body, so trailers count as well.

    def data_received(self, data: bytes) -> None:
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > _HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"A request's headers may be at most {_HEAD_BYTES} bytes.")

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._unparsed = 0
        super().on_message_complete()
