"""Proposes the rule that would allow the host of a denied request."""

from dataclasses import asdict, dataclass
from ipaddress import ip_address
from uuid import UUID

from audit.models import Event
from egress import built_in, hosts, loading
from egress.addresses import why_refused
from egress.decision import ALLOW, CUSTOM, DEFAULT_PORTS, DENY, NONE, Rule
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
    denying: list[Rule]
    is_allowed: bool
    private: str | None  # This names the host's kind of address, if no rule can allow it.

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
    detail = event.details if event.action == REQUEST else {}
    return bool(detail.get("host") and (event.outcome == "denied" or detail.get("would_deny")))


def propose(actor: Actor, event: Event) -> Proposal:
    if not can_propose(event):
        raise DeskhandError("EINVAL", f"Event {event.seq} is not a denied request to a host.")
    detail = event.details
    try:
        host, port = hosts.normalise(detail["host"]), detail["port"]  # It refuses a wildcard.
    except ValueError as error:
        raise DeskhandError("EINVAL", str(error)) from None
    if (workspace := workspace_of(actor, event)) is None:
        raise DeskhandError("ENOENT", f"The workspace {event.workspace} has been deleted.")
    policy = loading.in_force(workspace, detail["backend"])
    rows = {row.name: row for row in Policy.objects.filter(team_id=actor.team_id)}
    row = rows.get(policy.name)
    stem = f"{workspace.name[:50]}-network"
    names = (f"{stem}-{number}".removesuffix("-1") for number in range(1, len(rows) + 2))
    covering = [rule for rule in policy.rules if rule.covers(host, port)] * (policy.mode != NONE)
    allowing = [rule for rule in covering if rule.action == ALLOW]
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
        denying=[rule for rule in covering if rule.action == DENY],
        is_allowed=policy.mode not in (NONE, CUSTOM) or any(not r.is_narrow for r in allowing),
    )


def accept(actor: Actor, proposal: Proposal) -> str:
    """Adds the rule, and returns the name of the policy that has it now."""
    rule = asdict(proposal.rule)
    if proposal.own:
        policies.update(actor, proposal.policy, more_rules=[rule])
        return proposal.policy
    policies.create(actor, proposal.new_name, rules=[rule], include=proposal.include)
    workspaces.update(actor, proposal.workspace, assign={proposal.assigned_to: proposal.new_name})
    return proposal.new_name
