"""A team's secrets. A value goes in here, and comes out only in the gateway."""

import uuid
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from egress.models import Secret
from egress.services import policies
from primitives.errors import DeskhandError
from workspaces import sealing
from workspaces.access import Action, Actor, operation
from workspaces.errors import unique_name
from workspaces.models import NAME, Scope

LIST = Action("secret.list", (Scope.ADMIN,))
READ = Action("secret.read", (Scope.ADMIN,))
CREATE = Action("secret.create", (Scope.ADMIN,), team_wide=True, atomic=True)
UPDATE = Action("secret.update", (Scope.ADMIN,), team_wide=True, atomic=True)
DELETE = Action("secret.delete", (Scope.ADMIN,), team_wide=True, atomic=True)


def _find(actor: Actor, name: str, *, lock: bool = False) -> Secret:
    rows = Secret.objects.select_for_update() if lock else Secret.objects.all()
    for secret in rows.filter(team_id=actor.team_id, name=name) if NAME.match(name) else ():
        return secret
    raise DeskhandError("ENOENT", f"There is no secret named {name[:100]}.")


def list_secrets(actor: Actor) -> QuerySet[Secret]:
    with operation(actor, LIST):
        return Secret.objects.filter(team_id=actor.team_id)


def read(actor: Actor, name: str) -> Secret:
    with operation(actor, READ, target=name):
        return _find(actor, name)


def create(actor: Actor, name: str, value: str, **fields: Any) -> Secret:
    with operation(actor, CREATE, target=name) as op:
        secret = Secret(team_id=actor.team_id, name=name, **fields)
        secret.sealed = sealing.seal(sealing.secret_label(actor.team_id, name), value)
        with unique_name("secret", name):
            secret.save()
        op.detail = {"after": secret.described()}
    return secret


def update(actor: Actor, current_name: str, value: str = "", **fields: Any) -> Secret:
    with operation(actor, UPDATE, target=current_name) as op:
        secret = _find(actor, current_name, lock=True)
        if fields.get("name", secret.name) != secret.name:
            raise DeskhandError("EINVAL", "name: A secret keeps its name.")
        before = secret.described()
        vars(secret).update(fields)
        if value:
            secret.sealed = sealing.seal(sealing.secret_label(secret.team_id, secret.name), value)
        secret.save()
        _touch_policies(secret)
        op.detail = {"before": before, "after": secret.described(), "new_value": bool(value)}
    return secret


def delete(actor: Actor, name: str) -> None:
    """The policies that list the secret go on without it."""
    with operation(actor, DELETE, target=name) as op:
        secret = _find(actor, name, lock=True)
        listed_by = [policy.name for policy in secret.policies.all()]
        op.detail = {"before": secret.described(), "policies": listed_by}
        _touch_policies(secret)
        secret.delete()


def _touch_policies(secret: Secret) -> None:
    secret.policies.update(version=uuid.uuid4())
    transaction.on_commit(policies.enforce)
