"""One request or tunnel, from its verdict to its audit event. An edit of its policy can end it."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from audit.models import Outcome
from computerd.gateway import Caller
from egress import denials, hosts
from egress.addresses import Address
from egress.decision import Decision, Policy, Request, decide, denial, judge_address
from egress.gateway import records
from egress.refusals import Refusal
from workspaces.models import Workspace

_active: set["Attempt"] = set()


class Attempt:
    def __init__(
        self, caller: Caller, request: Request, workspace: Workspace, policy: Policy
    ) -> None:
        self.caller, self.request, self.workspace, self.policy = caller, request, workspace, policy
        self.decision = decide(policy, request)
        self.detail: dict[str, Any] = {}
        self.sent = self.received = 0
        # After an edit that still allows the attempt, this says whether it can go on as it is.
        self.may_continue: Callable[[Decision], bool] = lambda decision: True
        self._name = os.urandom(8).hex()
        self._started = time.monotonic()
        self._address: Address | None = None
        self._own: frozenset[Address] = frozenset()
        self._task = asyncio.current_task()
        self._revoked: Refusal | None = None
        self._is_recorded = False
        if not request.method:
            self.detail = {"tunnel": self._name, "phase": "open"}

    def count(self, sent: int, received: int) -> None:
        self.sent += sent
        self.received += received

    def refusal(self, rule: str, advice: str) -> Refusal:
        """Makes a denial that no rule of the policy could lift."""
        return Refusal.of(denial(self.policy, self.request, rule, advice))

    def require_agreement(self, what: str, named: str, port: int | None = None) -> None:
        """Refuses another host's name, or an allowed host could front for any on its address."""
        with suppress(ValueError):
            if (hosts.normalise(named), port or self.request.port) == self.request[:2]:
                return
        shown = f"{named[:80]}:{port}" if port else named[:80]
        raise self.refusal("names must agree", f"Its {what} names {shown!r} instead.")

    def check_address(self, address: Address | None, own: frozenset[Address]) -> None:
        """Raises unless the address may be dialled. It is None if a proxy resolves the name."""
        self._address, self._own = address, own
        if address and (refused := judge_address(self.policy, self.request, address, own)):
            raise Refusal.of(refused)

    def review(self, policy: Policy) -> None:
        """Judges the attempt again under the policy now in force, and cancels it if it fails."""
        if self._revoked:  # The attempt is still active, so something swallowed the cancellation.
            self.revoke(self._revoked)
        if policy is self.policy:
            return
        self.policy, decision = policy, decide(policy, self.request)
        try:
            if not decision.is_allowed:
                raise Refusal.of(decision)
            if not self.may_continue(decision):
                raise self.refusal("policy changed", "Connect again.")
            self.check_address(self._address, self._own)
        except Refusal as refusal:
            self.revoke(refusal)
        else:
            self.decision = decision

    def revoke(self, refusal: Refusal) -> None:
        self._revoked = refusal
        if self._task:
            self._task.cancel()

    def _event(self, refusal: Refusal | None = None) -> records.Event:
        request, decision = self.request, self.decision
        host_port = hosts.join(request.host, request.port) if request.host else ""
        scheme = "https://" if request.is_https else "http://"
        detail = {
            "backend": self.caller.backend,
            "policy": self.policy.name,
            "rule": refusal.rule if refusal and refusal.is_denial else decision.rule,
            "host": request.host,
            "port": request.port,
            "method": request.method[:20] or "CONNECT",
            "path": request.path[:2000],
            "address": self._address and str(self._address),
            "bytes_sent": self.sent,
            "bytes_received": self.received,
            "duration_ms": round((time.monotonic() - self._started) * 1000),
            **({"would_deny": True, "reason": decision.reason} if decision.would_deny else {}),
            **({"reason": refusal.message} if refusal else {}),
            **self.detail,
        }
        failure = Outcome.DENIED if refusal and refusal.is_denial else Outcome.ERROR
        return {
            "team_id": self.workspace.team_id,
            "workspace_id": self.workspace.id,
            "workspace": self.workspace.name,
            "actor": self.caller.actor,
            "execution": self.caller.execution,
            "target": scheme + host_port + request.path
            if host_port and request.method
            else host_port,
            "outcome": failure if refusal else Outcome.ALLOWED,
            "detail": detail,
        }

    def save_pending(self) -> None:
        event = self._event(Refusal(502, "error", "The gateway stopped while it was under way."))
        event["detail"] |= {"bytes_sent": None, "bytes_received": None, "duration_ms": None}
        records.save_pending(self._name, event)

    async def opened(self) -> None:
        """Records that a tunnel is open. It gets a second event when it closes."""
        event = self._event()
        self.detail["phase"] = "close"
        await records.record(event)
        self.save_pending()

    async def record(self, refusal: Refusal | None = None) -> None:
        if self._is_recorded:
            return
        self._is_recorded = True
        if refusal and refusal.kind != "error":
            denials.append(self.caller.denial_files, self.request, self.policy.name, refusal)
        try:
            await records.record(event := self._event(refusal), self._name)
        except Refusal:
            records.save_pending(self._name, event)
            raise


@asynccontextmanager
async def attempt(
    caller: Caller, request: Request, refusal: Refusal | None = None
) -> AsyncIterator[Attempt]:
    """Enters the block only if the policy allows it. A given `refusal` is recorded and raised."""
    current = Attempt(caller, request, *await records.load(caller.workspace, caller.backend))
    _active.add(current)
    try:
        if refusal or not current.decision.is_allowed:
            raise refusal or Refusal.of(current.decision)
        current.save_pending()
        yield current
    except Refusal as error:
        refusal = error
        raise
    except BaseException:
        refusal = current._revoked or Refusal(502, "error", "The connection broke off.")
        raise
    finally:
        _active.discard(current)
        await current.record(refusal)


async def record_refusal(caller: Caller, refusal: Refusal) -> None:
    """Records the refusal of a connection whose request is not known."""
    with suppress(Refusal):
        async with attempt(caller, Request("", 0, "-"), refusal):
            pass


async def review_all() -> None:
    await records.wait_for_loads()
    groups: dict[tuple[str, str], list[Attempt]] = defaultdict(list)
    for one in _active:
        groups[one.caller.workspace, one.caller.backend].append(one)
    for key, attempts in groups.items():
        try:
            policy = (await records.load(*key))[1]
        except Refusal as refusal:  # What cannot be checked does not go on.
            for one in _active.intersection(attempts):
                one.revoke(refusal)
        else:
            for one in _active.intersection(attempts):
                one.review(policy)
