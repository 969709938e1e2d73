"""What the apps below ask of this one. `workspaces.hooks` describes each call."""

from uuid import UUID

from egress import loading
from egress.services import policies
from workspaces import hooks


class Hooks(hooks.Egress):
    def policy_mode(self, team_id: UUID, name: str) -> str | None:
        policy = loading.find(team_id, name)
        return policy.mode if policy else None

    def enforce(self) -> None:
        policies.enforce()
