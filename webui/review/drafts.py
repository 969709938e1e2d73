"""From a denied request to the rule that would allow its host."""

from dataclasses import asdict, dataclass, replace
from ipaddress import ip_address
from uuid import UUID

from audit.models import Event
from egress import hosts, loading, ready_made
from egress.addresses import why_refused
from egress.decision import ALLOW, CUSTOM, DENY, NONE, USUAL_PORTS, Rule
from egress.gateway.records import ACTION as REQUEST
from egress.models import Policy
from egress.services import policies
from primitives.errors import DeskhandError
from workspaces.access import Actor
from workspaces.models import Workspace
from workspaces.services import workspaces


@dataclass(frozen=True)
class Draft:
    rule: Rule
    workspace: Workspace
    backend: str
    policy: str  # The one in force now, which need not be the one that denied it.
    own: Policy | None  # Its row, if a rule can be added to it. Otherwise a new one is made.
    new_name: str
    include: list[str]
    users: list[Workspace]
    narrower: list[Rule]
    denying: list[Rule]
    is_allowed: bool
    private: str | None  # What kind of address the host is, if no rule can allow it.

    @property
    def place(self) -> str:
        return hosts.join(self.rule.host, *map(int, self.rule.ports))

    @property
    def pasted(self) -> str:
        return self.place if "." in self.rule.host else f"http://{self.place}"

    @property
    def assigned_to(self) -> str:
        return self.backend if self.backend in self.workspace.egress else "default"


def can_draft(event: Event) -> bool:
    detail = event.details if event.action == REQUEST else {}
    return bool(detail.get("host") and (event.outcome == "denied" or detail.get("would_deny")))


def draft(actor: Actor, event: Event) -> Draft:
    if not can_draft(event):
        raise DeskhandError("EINVAL", f"Event {event.seq} is not a denied request to a host.")
    detail = event.details
    try:
        host, port = hosts.normalise(detail["host"]), detail["port"]  # So never a wildcard.
    except ValueError as error:
        raise DeskhandError("EINVAL", str(error)) from None
    workspace = (
        workspaces.list_workspaces(actor).filter(pk=event.workspace_id or UUID(int=0)).first()
    )
    if workspace is None:
        raise DeskhandError("ENOENT", f"The workspace {event.workspace} has been deleted.")
    policy = loading.in_force(workspace, detail["backend"])
    rows = {row.name: row for row in Policy.objects.filter(team_id=actor.team_id)}
    row = rows.get(policy.name)
    stem = f"{workspace.name[:50]}-network"
    names = (f"{stem}-{number}".removesuffix("-1") for number in range(1, len(rows) + 2))
    covering = [rule for rule in policy.rules if rule.covers(host, port)] * (policy.mode != NONE)
    allowing = [rule for rule in covering if rule.action == ALLOW]
    is_address = hosts.is_address(host)
    made = Draft(
        rule=Rule(ALLOW, host, () if port in USUAL_PORTS else (port,)),
        workspace=workspace,
        backend=detail["backend"],
        policy=policy.name,
        own=row if row and row.mode != NONE else None,
        new_name=next(name for name in names if name not in rows),
        include=[policy.name] * (row is None and policy.name in ready_made.HOSTS),
        users=list(policies.users(actor.team_id, policy.name)),
        private=why_refused(ip_address(host), (), policy.allow_networks) if is_address else None,
        narrower=[rule for rule in allowing if rule.is_narrow],
        denying=[rule for rule in covering if rule.action == DENY],
        is_allowed=policy.mode not in (NONE, CUSTOM) or any(not r.is_narrow for r in allowing),
    )
    return made if made.own else replace(made, users=[workspace])


def accept(actor: Actor, made: Draft) -> str:
    """The name of the policy that has the rule now."""
    rule = asdict(made.rule)
    if made.own:
        policies.update(actor, made.policy, more_rules=[rule])
        return made.policy
    policies.create(actor, made.new_name, rules=[rule], include=made.include)
    workspaces.update(actor, made.workspace, assign={made.assigned_to: made.new_name})
    return made.new_name
