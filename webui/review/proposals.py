"""Proposes the rule that would allow the host of a denied request."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass
from ipaddress import ip_address
from typing import Any
from uuid import UUID

from audit.models import Event
from egress import built_in, hosts, loading, paths
from egress.addresses import why_refused
from egress.decision import ALLOW, CUSTOM, DEFAULT_PORTS, DENY, MAX_RULES, NONE, Rule
from egress.gateway.records import ACTION as REQUEST
from egress.models import Policy
from egress.services import policies
from primitives.errors import DeskhandError
from workspaces.access import Actor
from workspaces.models import Workspace
from workspaces.services import workspaces


@dataclass(frozen=True)
class Proposal:
    rule: Rule
    workspace: Workspace
    backend: str
    policy: str  # This one is in force now, and need not be the one that denied the request.
    own: Policy | None  # It is None if the policy takes no rules, and a new one must be made.
    new_name: str
    include: list[str]
    users: list[Workspace]
    narrower: list[Rule]
    denying: list[Rule]  # These stop the request, whatever is allowed.
    partly_denying: list[Rule]  # These stop only other requests to the host.
    is_covered: bool  # The policy's mode, or a rule, allows all of the host.
    may_change: bool
    is_full: bool
    private: str | None  # This names the host's kind of address, if no rule can allow it.

    @property
    def can_accept(self) -> bool:
        return self.may_change and not (self.denying or self.is_covered or self.is_full)

    @property
    def host_port(self) -> str:
        return hosts.join(self.rule.host, *map(int, self.rule.ports))

    @property
    def pasted(self) -> str:
        return self.host_port if "." in self.rule.host else f"http://{self.host_port}"

    @property
    def assigned_to(self) -> str:
        return self.backend if self.backend in self.workspace.egress else "default"


def workspace_of(actor: Actor, event: Event) -> Workspace | None:
    return workspaces.list_workspaces(actor).filter(pk=event.workspace_id or UUID(int=0)).first()


def can_propose(event: Event) -> bool:
    """An agent chooses the host, which may be none that a rule could name, such as a wildcard."""
    detail = event.details if event.action == REQUEST else {}
    kinds = [type(detail.get(name)) for name in ("host", "port", "backend")]
    if kinds == [str, int, str] and (event.outcome == "denied" or detail.get("would_deny")):
        with suppress(ValueError):
            return bool(hosts.normalise(detail["host"])) and 0 < detail["port"] < 65536
    return False


def open_to_proposals(team_id: UUID, seqs: Collection[int]) -> set[int]:
    """Returns those of the events for which `propose` would succeed."""
    living = Workspace.objects.filter(team_id=team_id, deleted_at=None)
    rows = Event.objects.filter(team_id=team_id, seq__in=seqs, workspace_id__in=living.values("id"))
    return {event.seq for event in rows if can_propose(event)}


def propose(actor: Actor, event: Event) -> Proposal:
    if not can_propose(event):
        message = f"Event {event.seq} is not a denied request to a host that a rule could name."
        raise DeskhandError("EINVAL", message)
    detail = event.details
    host, port = hosts.normalise(detail["host"]), detail["port"]
    if (workspace := workspace_of(actor, event)) is None:
        raise DeskhandError("ENOENT", f"The workspace {event.workspace} has been deleted.")
    policy = loading.in_force(workspace, detail["backend"])
    rows = {row.name: row for row in Policy.objects.filter(team_id=actor.team_id)}
    row = rows.get(policy.name)
    stem = f"{workspace.name[:50]}-network"
    names = (f"{stem}-{number}".removesuffix("-1") for number in range(1, len(rows) + 2))
    covering = [rule for rule in policy.rules if rule.covers(host, port)] * (policy.mode != NONE)
    allowing = [rule for rule in covering if rule.action == ALLOW]
    denying = [rule for rule in covering if rule.action == DENY and _stops(rule, detail)]
    is_address = hosts.is_address(host)
    own = row if row and row.mode != NONE else None
    return Proposal(
        rule=Rule(ALLOW, host, () if port in DEFAULT_PORTS else (port,)),
        workspace=workspace,
        backend=detail["backend"],
        policy=policy.name,
        own=own,
        new_name=next(name for name in names if name not in rows),
        include=[policy.name] * (row is None and policy.name in built_in.HOSTS),
        users=list(policies.users(actor.team_id, policy.name)) if own else [workspace],
        private=why_refused(ip_address(host), (), policy.allow_networks) if is_address else None,
        narrower=[rule for rule in allowing if rule.is_narrow],
        denying=denying,
        partly_denying=[rule for rule in covering if rule.action == DENY and rule not in denying],
        may_change=own is None or policies.may_change(actor, own.mode, own.allow_networks),
        is_full=own is not None and own.rules.count() >= MAX_RULES,
        is_covered=policy.mode not in (NONE, CUSTOM) or any(not r.is_narrow for r in allowing),
    )


def _stops(rule: Rule, detail: dict[str, Any]) -> bool:
    path = str(detail.get("path", ""))
    with suppress(ValueError):
        path = paths.normalise(path)
    return str(rule) == detail.get("rule") or rule.matches(str(detail.get("method", "")), path)


def accept(actor: Actor, proposal: Proposal) -> str:
    """Adds the rule, and returns the name of the policy that has it now."""
    rule = asdict(proposal.rule)
    if proposal.own:
        policies.update(actor, proposal.policy, more_rules=[rule])
        return proposal.policy
    policies.create(actor, proposal.new_name, rules=[rule], include=proposal.include)
    workspaces.update(actor, proposal.workspace, assign={proposal.assigned_to: proposal.new_name})
    return proposal.new_name
