"""One viewer of an execution, over a WebSocket. docs/live.md describes the messages.

Output is read from disk at the viewer's pace, so a slow viewer costs the command nothing.
"""

import asyncio
import json
import time
from contextlib import closing, suppress
from typing import Any

from computerd import client
from execution import lifecycle, output
from execution.api import following
from execution.api.executions import Size
from execution.api.replies import encode, render_summary
from execution.backends.container import folder_of
from execution.models import Execution
from execution.services import live
from primitives import frames
from primitives.errors import DeskhandError
from primitives.notifier import NOTIFY_SECONDS
from primitives.output import RESIZE, STREAMS, OutputReader, Record, size_at, tail_start
from workspaces.access import Actor
from workspaces.api import websocket
from workspaces.api.asgi import in_thread
from workspaces.api.parsing import checked, parse_json
from workspaces.api.websocket import WebSocket

_BATCH_BYTES = 1 << 18
_POLL_SECONDS = 1.0


class Attachment:
    def __init__(self, actor: Actor, execution: Execution, after: int | None, tail: int) -> None:
        self._execution, path = execution, execution.output_path
        self._refusal = live.why_no_input(actor, execution)
        after = tail_start(path, tail)[0] if after is None else after
        self._reader = OutputReader(path, after)
        self._size = size_at(path, after) if execution.tty else None
        self._checked_at = 0.0
        self._is_over = False
        self._connection: client.Connection | None = None
        self._is_connected = asyncio.Event()
        if execution.interactive:  # A viewer past the limit on connections is refused at once.
            self._connect()

    def _connect(self) -> None:
        execution = self._execution
        with suppress(client.NotRunning):
            folder = folder_of(execution)
            self._connection = client.Connection(folder, "attach", execution=execution.name)

    async def serve(self, peer: WebSocket) -> None:
        with following.notified(self._execution, "output", "final") as woken:
            listening = asyncio.create_task(self._listen(woken))
            try:
                await peer.accept()
                await websocket.race(
                    self._send_output(peer, woken), self._take_input(peer), listening
                )
            finally:
                listening.cancel()
                await asyncio.wait((listening,))

    async def _listen(self, woken: asyncio.Event) -> None:
        """computerd reports each piece of output at once, which a notification would not."""
        while self._execution.interactive and not (self._connection or self._execution.is_final):
            await asyncio.sleep(NOTIFY_SECONDS)
            await in_thread(self._connect)
        if connection := self._connection:
            with closing(connection), suppress(ConnectionError):
                self._is_connected.set()
                while await asyncio.get_running_loop().sock_recv(connection.socket, 4096):
                    woken.set()
            self._connection = None
        self._is_connected.set()
        await asyncio.Future()

    def _read(self, has_news: bool) -> tuple[list[str], bool]:
        """Returns the next messages, and whether they reach the end of the output so far. The
        status is read first, and rarely while output comes."""
        if (
            not (has_news and self._connection)
            or time.monotonic() > self._checked_at + _POLL_SECONDS
        ):
            self._execution, self._checked_at = lifecycle.refresh(self._execution), time.monotonic()
            self._is_over = self._execution.is_final
            self._is_over &= self._execution.interactive or not output.may_grow(self._execution)
        batch, size = [], 0
        for record in self._reader.records():
            if self._reader.has_gap:
                self._reader.has_gap = False
                batch.append(_message("gap"))
            batch.append(self._described(record))
            if (size := size + len(batch[-1])) > _BATCH_BYTES:
                return batch, False
        return batch, True

    def _described(self, record: Record) -> str:
        if record.stream == RESIZE:
            return _resize(record.data, position=record.number)
        data = encode(record.data, self._execution.encoding)
        return _message(STREAMS[record.stream], data=data, position=record.number)

    async def _send_output(self, peer: WebSocket, woken: asyncio.Event) -> None:
        execution = self._execution
        facts = {"encoding": execution.encoding, "tty": execution.tty}
        await peer.send(_message("attached", may_type=not self._refusal, **facts))
        if self._size:
            await peer.send(_resize(self._size))
        is_live = has_news = False
        while True:
            batch, is_at_end = await in_thread(self._read, has_news)
            for message in batch:
                await peer.send(message)
            if not is_at_end:
                continue
            if self._is_over:
                summary = await in_thread(render_summary, self._execution)
                await peer.send(_message("exit", execution=summary))
                return
            if not is_live:
                await peer.send(_message("live"))
            # Output that closely follows a notification gets none of its own.
            seconds = 2 * NOTIFY_SECONDS if has_news or not is_live else _POLL_SECONDS
            is_live, has_news = True, await following.wait(woken, seconds)

    async def _take_input(self, peer: WebSocket) -> None:
        async for message in peer:
            if self._refusal:
                raise self._refusal
            frame = _frame(message)
            await self._is_connected.wait()
            if connection := self._connection:
                with suppress(OSError):  # The command has ended, and `exit` is on its way.
                    await asyncio.get_running_loop().sock_sendall(connection.socket, frame)


def _message(kind: str, **fields: Any) -> str:
    return json.dumps({"type": kind, **fields})


def _resize(size: bytes, **fields: Any) -> str:
    cols, rows = map(int, size.split(b"x"))
    return _message("resize", cols=cols, rows=rows, **fields)


def _frame(message: str | bytes) -> bytes:
    if isinstance(message, bytes):
        return frames.encode({"close": False}, message)
    match parse_json(message.encode()):
        case {"type": "stdin", "data": str(data)}:
            return frames.encode({"close": False}, data.encode(errors="replace"))
        case {"type": "close"}:
            return frames.encode({"close": True})
        case {"type": "resize", **rest}:
            size = checked(Size, rest)
            return frames.encode({"size": [size["cols"], size["rows"]]})
    raise DeskhandError("EINVAL", "A text message is JSON of the type stdin, close or resize.")
