"""Loads policies. Each call reads the policy's version, so the cache is never stale."""

from collections.abc import Iterable
from functools import lru_cache
from ipaddress import ip_network
from typing import Any
from uuid import UUID

from audit import prepared
from egress import built_in, models
from egress.decision import NONE, Policy, Rule, Secret
from workspaces.models import NAME, Workspace


def find(team_id: UUID, name: str) -> Policy | None:
    while name not in built_in.RESERVED and NAME.match(name):
        if not (rows := prepared.select(models.Policy, team_id=team_id, name=name)):
            break
        if policy := _compiled(rows[0], rows[0].version):
            return policy
    return built_in.POLICIES.get(name)


def in_force(workspace: Workspace, backend: str) -> Policy:
    """A policy that is missing denies everything."""
    name = workspace.policy_for(backend)
    found = None if workspace.deleted_at else find(workspace.team_id, name)
    return found or Policy(name, NONE)


@lru_cache(256)
def _compiled(row: models.Policy, version: UUID) -> Policy | None:
    """Returns None if the policy was edited while it was being read."""
    policy = of_fields(row.described(), row.secrets.all())
    return policy if prepared.select(models.Policy, pk=row.pk, version=version) else None


def of_fields(fields: dict[str, Any], secrets: Iterable[models.Secret]) -> Policy:
    rules = list(map(Rule.of, fields["rules"]))
    rules += [rule for name in fields["include"] for rule in built_in.POLICIES[name].rules]
    return Policy(
        fields["name"],
        fields["mode"],
        tuple(rules),
        tuple(map(ip_network, fields["allow_networks"])),
        tuple(Secret(s.name, tuple(s.hosts), s.header, s.format, s.env, s.sealed) for s in secrets),
        fields["report_only"],
    )
