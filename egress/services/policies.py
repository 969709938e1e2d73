"""A team's policies. The built-in ones can be read like any other."""

import uuid
from collections.abc import Iterator, Sequence
from ipaddress import ip_address
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import transaction

from computerd import gateway
from egress import built_in, decision, hosts, loading
from egress.decision import DIRECT, MAX_RULES, Decision, Request, decide, judge_address
from egress.models import Policy, Rule, Secret
from primitives.errors import DeskhandError
from workspaces import hooks
from workspaces.access import Action, Actor, operation
from workspaces.errors import name_taken, unique_name
from workspaces.models import NAME, Scope, Token, Workspace
from workspaces.services.policy_assignment import FOR_OPERATORS

LIST = Action("policy.list", (Scope.ADMIN,))
READ = Action("policy.read", (Scope.ADMIN,))
TEST = Action("policy.test", (Scope.ADMIN,))
CREATE = Action("policy.create", (Scope.ADMIN,), team_wide=True, atomic=True)
UPDATE = Action("policy.update", (Scope.ADMIN,), team_wide=True, atomic=True)
DELETE = Action("policy.delete", (Scope.ADMIN,), team_wide=True, atomic=True)

Fields = dict[str, Any]

_LISTS = ("rules", "include", "allow_networks", "secrets")
EMPTY: Fields = {"mode": "custom", "report_only": False} | {name: [] for name in _LISTS}


def enforce() -> None:
    """Applies an edit to the connections and containers that are already open."""
    gateway.review(str(settings.GATEWAY_SOCKET))
    hooks.execution.stop_direct_containers()


def _built_in(name: str) -> Fields:
    policy = built_in.POLICIES[name]
    rules = [{"action": rule.action, "host": rule.host} for rule in policy.rules]
    return EMPTY | {"name": name, "mode": policy.mode, "rules": rules, "built_in": True}


def _missing(name: str) -> DeskhandError:
    return DeskhandError("ENOENT", f"There is no policy named {name[:100]}.")


def _row(team_id: UUID, name: str, *, lock: bool = False) -> Policy | None:
    rows = Policy.objects.select_for_update() if lock else Policy.objects.all()
    found = rows.filter(team_id=team_id, name=name).first() if NAME.match(name) else None
    if found is None and name not in built_in.POLICIES:
        raise _missing(name)
    return found


def _own_row(team_id: UUID, name: str) -> Policy:
    if row := _row(team_id, name, lock=True):
        return row
    advice = "" if name in built_in.RESERVED else " A new policy of that name takes its place."
    raise DeskhandError("EROFS", f"The policy {name} is built in.{advice}")


def list_policies(actor: Actor) -> list[Fields]:
    with operation(actor, LIST):
        rows = Policy.objects.filter(team_id=actor.team_id).prefetch_related("rules", "secrets")
        found = {name: _built_in(name) for name in built_in.POLICIES}
        found |= {row.name: row.described() for row in rows}
        return [found[name] for name in sorted(found)]


def read(actor: Actor, name: str) -> Fields:
    with operation(actor, READ, target=name):
        row = _row(actor.team_id, name)
        return row.described() if row else _built_in(name)


def judge(actor: Actor, name: str, request: Request, unsaved: Fields | None = None) -> Decision:
    """With `unsaved`, it judges by those fields, which must be a whole policy."""
    with operation(actor, TEST, target=name) as op:
        op.detail = {"host": request.host, "port": request.port}
        if unsaved:
            op.detail["unsaved"] = True
            secrets = Secret.objects.filter(team_id=actor.team_id, name__in=unsaved["secrets"])
            policy: decision.Policy | None = loading.of_fields(unsaved, secrets)
        else:
            policy = loading.find(actor.team_id, name)
        if policy is None:
            raise _missing(name)
        verdict = decide(policy, request)
        if verdict.is_allowed and hosts.is_address(host := hosts.meant(request.host)):
            return judge_address(policy, request, ip_address(host)) or verdict
        return verdict


def may_change(actor: Actor, mode: str, allow_networks: Sequence[str]) -> bool:
    """Any edit of a policy that reaches private networks could widen what it reaches there."""
    return actor.has(Scope.OPERATOR) or not (mode == DIRECT or allow_networks)


def check(actor: Actor, fields: Fields) -> None:
    """Refuses a policy that cannot be saved. `fields` must be the whole policy."""
    is_direct = fields["mode"] == DIRECT
    if not may_change(actor, fields["mode"], fields["allow_networks"]):
        message = f"A policy that is direct or has allow_networks {FOR_OPERATORS}"
        raise DeskhandError("EACCES", message)
    for name in ("rules", "include", "secrets", "report_only") if is_direct else ():
        if fields[name]:
            message = "A direct policy goes around the gateway, so it cannot have this."
            raise DeskhandError("EINVAL", f"{name}: {message}")
    known = Secret.objects.filter(team_id=actor.team_id).values_list("name", flat=True)
    if unknown := sorted({*fields["secrets"]} - {*known}):
        raise DeskhandError("EINVAL", f"secrets: There is no secret named {unknown[0]}.")


def _save(actor: Actor, row: Policy, fields: Fields) -> Fields:
    check(actor, fields)
    for name in ("mode", "report_only", "include", "allow_networks"):
        setattr(row, name, fields[name])
    row.version = uuid.uuid4()
    row.save()
    row.rules.all().delete()
    Rule.objects.bulk_create(Rule(policy=row, **rule) for rule in fields["rules"])
    row.secrets.set(Secret.objects.filter(team_id=row.team_id, name__in=fields["secrets"]))
    transaction.on_commit(enforce)
    return row.described()


def create(actor: Actor, name: str, **fields: Any) -> Fields:
    with operation(actor, CREATE, target=name) as op:
        if name in built_in.RESERVED:
            raise name_taken("policy", name)
        with unique_name("policy", name):
            saved = _save(actor, Policy(team_id=actor.team_id, name=name), EMPTY | fields)
        op.detail = {"after": saved}
    return saved


def update(
    actor: Actor,
    current_name: str,
    *,
    more_rules: Sequence[Fields] = (),
    without_rule: str | None = None,
    **fields: Any,
) -> Fields:
    with operation(actor, UPDATE, target=current_name) as op:
        row = _own_row(actor.team_id, current_name)
        if fields.get("name", row.name) != row.name:
            raise DeskhandError("EINVAL", "name: It cannot be changed, since others refer to it.")
        before = row.described()
        wanted = before | fields
        kept = [rule for rule in wanted["rules"] if str(Rule(**rule)) != without_rule]
        if without_rule is not None and kept == wanted["rules"]:
            raise DeskhandError("ENOENT", f"The policy {row.name} has no such rule.")
        wanted["rules"] = [*kept, *more_rules]
        if len(wanted["rules"]) > MAX_RULES:
            raise DeskhandError("EINVAL", f"A policy may have {MAX_RULES} rules.")
        saved = _save(actor, row, wanted)
        op.detail = {"before": before, "after": saved}
    return saved


def users(team_id: UUID, name: str) -> Iterator[Workspace]:
    for workspace in Workspace.objects.filter(team_id=team_id, deleted_at=None).order_by("name"):
        if name in workspace.egress.values():
            yield workspace


def delete(actor: Actor, name: str) -> None:
    with operation(actor, DELETE, target=name) as op:
        row = _own_row(actor.team_id, name)
        op.detail = {"tokens": _release_name(actor, name), "before": row.described()}
        row.delete()
        transaction.on_commit(enforce)


def _release_name(actor: Actor, name: str) -> list[str]:
    """A later or a built-in policy of that name must not inherit its workspaces or its grants.
    Returns the tokens that could assign it."""
    if using := [workspace.name for workspace in users(actor.team_id, name)]:
        listed = ", ".join(using[:10]) + ", ..." * (len(using) > 10)
        raise DeskhandError("EBUSY", f"The policy {name} is in use by {listed}.")
    tokens = Token.objects.filter(team_id=actor.team_id, revoked_at=None).order_by("id")
    granted = [token for token in tokens if name in token.policies]
    for token in granted:
        token.policies = [other for other in token.policies if other != name]
        token.save(update_fields=["policies"])
    return list(map(str, granted))
