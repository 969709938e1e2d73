"""Which policies a workspace may be given, and by whom."""

from collections.abc import Collection
from uuid import UUID

from primitives.errors import DeskhandError
from workspaces import hooks
from workspaces.access import Actor
from workspaces.models import NO_NETWORK, Scope, Token, Workspace, policy_in

FOR_OPERATORS = "needs the scope operator, or in the admin a superuser."


def _modes(team_id: UUID, names: Collection[str]) -> dict[str, str]:
    return {name: mode for name in names if (mode := hooks.egress.policy_mode(team_id, name))}


def require(team_id: UUID, field: str, names: Collection[str]) -> dict[str, str]:
    """Returns the mode of each policy, and raises if one does not exist."""
    modes = _modes(team_id, names)
    if missing := [name for name in names if name not in modes]:
        message = f"{field}: There is no policy {missing[0][:100]!r}."
        raise DeskhandError("EINVAL", message)
    return modes


def without_missing(team_id: UUID, egress: dict[str, str]) -> dict[str, str]:
    known = _modes(team_id, egress.values())
    return {backend: name if name in known else NO_NETWORK for backend, name in egress.items()}


def check_assignment(actor: Actor, before: dict[str, str], after: dict[str, str]) -> None:
    """Compares each backend's resulting policy, since dropping its entry gives it the default."""
    changed = {
        policy_in(after, backend)
        for backend in before | after
        if policy_in(after, backend) != policy_in(before, backend)
    }
    modes = require(actor.team_id, "egress", sorted(changed - {NO_NETWORK}))
    if modes and not actor.has(Scope.ADMIN):
        if actor.token_id is None:
            raise DeskhandError("EACCES", "Only an admin of the team can assign a network policy.")
        granted = Token.objects.values_list("policies", flat=True).get(pk=actor.token_id)
        for name in modes.keys() - granted:
            listed = ", ".join(dict.fromkeys([NO_NETWORK, *granted]))
            message = f"This token may not assign the policy {name}. It may assign: {listed}."
            raise DeskhandError("EACCES", message)
    _check_direct(actor, modes)


def check_new_backends(actor: Actor, workspace: Workspace, had: list[str]) -> None:
    """Checks `direct` again for added backends, since it gives a container more than an isolate."""
    added = {*hooks.execution.backend_names(workspace)} - {*had}
    _check_direct(actor, _modes(actor.team_id, {*map(workspace.policy_for, added)}))


def _check_direct(actor: Actor, modes: dict[str, str]) -> None:
    for name, mode in modes.items():
        if mode == "direct" and not actor.has(Scope.OPERATOR):
            message = f"The policy {name} is direct: giving it to a backend {FOR_OPERATORS}"
            raise DeskhandError("EACCES", message)
