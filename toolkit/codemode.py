"""The host's side of Code Mode, in which JavaScript calls the tools.

There is no draft, since a command in the container must see what the call before it wrote. Each
call is checked, audited and committed by itself.
"""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from execution import lifecycle, trusted
from execution.admission import running
from execution.backends.base import Invocation
from execution.services import executions
from isolates.javascript.trusted import Functions
from primitives.errors import DeskhandError
from toolkit import catalog
from toolkit.definition import Context, Outcome, Started, Waiting
from workspaces.access import Actor, gate

_POLL_SECONDS = 0.1


class CodeMode:
    def __init__(self, invocation: Invocation, value_bytes: int) -> None:
        assert invocation.code_mode
        self._execution = invocation.execution
        caller = Actor.of_json(invocation.code_mode["actor"])
        actor = replace(
            caller, workspace_id=invocation.execution.workspace_id, parent=invocation.execution.name
        )
        # The margin is for what JSON adds, so that whatever was read can be written back.
        most_bytes = value_bytes * 3 // 4
        self._context = Context(
            actor, invocation.execution.workspace, invocation.code_mode["origin"], most_bytes
        )
        self._own_slot = threading.Lock()
        self._is_over = False
        self._calls = threading.Condition()
        self._open = 0

    def functions(self) -> Functions:
        calls: dict[str, Callable[..., Any]] = {
            tool.name: partial(self._call, tool.name) for tool in catalog.TOOLS
        }
        return trusted.guarded({"codemode": calls})

    def _require_running(self) -> None:
        if self._is_over:
            raise DeskhandError("EEXPIRED", "The execution has ended.")

    def _call(self, name: str, arguments: Any = None) -> dict[str, Any]:
        with self._calls:
            self._require_running()
            self._open += 1
        try:
            return self._outcome(name, {} if arguments is None else arguments).data
        finally:
            with self._calls:
                self._open -= 1
                self._calls.notify_all()

    def _outcome(self, name: str, arguments: Any) -> Outcome:
        needs_slot = name in ("exec", "run_python")
        while True:
            with self._slot(needs_slot) as is_own:
                context = self._current_context(is_own)
                try:
                    outcome = catalog.call(catalog.TOOLS, context, name, arguments)
                except running.NoSlot:
                    # Another execution took the slot first, or a file tool must start a container.
                    needs_slot = True
                    continue
                if isinstance(outcome, Waiting):
                    return self._poll(outcome)
                return self._wait(outcome) if isinstance(outcome, Started) else outcome

    def _poll(self, waiting: Waiting) -> Outcome:
        while (outcome := waiting.poll()) is None:
            self._require_running()
            time.sleep(_POLL_SECONDS)
        return outcome

    def _current_context(self, is_own: bool) -> Context:
        """A token that is revoked, or a workspace that is changed, counts from the next call."""
        actor, workspace = self._context.actor, self._context.workspace
        with gate(actor, catalog.CALL, workspace) as entry:
            entry.check_again()
        current = (lifecycle.load(self._execution.pk) or self._execution).workspace
        return replace(self._context, actor=replace(actor, has_slot=is_own), workspace=current)

    @contextmanager
    def _slot(self, is_needed: bool) -> Iterator[bool]:
        """One child at a time runs in its parent's slot, whatever the limits on executions, so
        parents that fill every slot cannot deadlock. Further children wait for a free slot."""
        is_own = is_needed and self._own_slot.acquire(blocking=False)
        while is_needed and not is_own and running.why_full(self._context.workspace):
            self._require_running()
            is_own = self._own_slot.acquire(timeout=_POLL_SECONDS)
        try:
            self._require_running()
            yield is_own
        finally:
            if is_own:
                self._own_slot.release()

    def _wait(self, started: Started) -> Outcome:
        child = lifecycle.wait(started.execution, gives_up=lambda: self._is_over)
        if not child.is_final:
            executions.cancel(child, signal.SIGTERM)
            child = lifecycle.wait(child)
        return started.outcome(child)

    def close(self) -> None:
        """Kills its children, and waits for them: nothing is changed once the parent is final."""
        with self._calls:
            self._is_over = True
            self._calls.wait_for(lambda: not self._open)
