"""Commands that go on while the model does something else, and polls them."""

import asyncio
from contextlib import suppress

from agents.sandbox.session.pty_types import PtyExecUpdate, truncate_text_by_tokens

from deskhand.adapters.notes import exit_code, joined, note, notes
from deskhand.errors import DeskhandError
from deskhand.executions import AsyncExecution
from deskhand.records import Result

_KEPT = 512 * 1024  # Characters, from each end of what came since the last poll.


class Job:
    def __init__(self, execution: AsyncExecution) -> None:
        self.execution = execution
        self._unread, self._dropped = "", 0
        self._ending = asyncio.create_task(self._follow())

    async def _follow(self) -> Result:
        async for output in self.execution.stream():
            self._unread += output.text
            if (excess := len(self._unread) - 2 * _KEPT) > 0:
                self._unread = self._unread[:_KEPT] + self._unread[-_KEPT:]
                self._dropped += excess
        return await self.execution.result()

    def _take(self) -> str:
        text, dropped, self._unread, self._dropped = self._unread, self._dropped, "", 0
        gap = note(f"{dropped} characters of output are left out here.")
        return joined(text[:_KEPT], gap, text[_KEPT:]) if dropped else text

    async def poll(self, id: int, seconds: float, tokens: int | None, notice: str) -> PtyExecUpdate:
        await asyncio.wait([self._ending], timeout=seconds)
        result = self._ending.result() if self._ending.done() else None
        text, count = truncate_text_by_tokens(self._take(), tokens)
        return PtyExecUpdate(
            process_id=None if result else id,
            output=joined(text, notice, notes(result) if result else "").encode(),
            exit_code=exit_code(result) if result else None,
            original_token_count=count,
        )

    async def end(self) -> None:
        if not self._ending.done():
            with suppress(DeskhandError):  # Its timeout will end it.
                await self.execution.kill()
        self._ending.cancel()
        await asyncio.gather(self._ending, return_exceptions=True)
