"""Encrypts a secret's value, so that it decrypts only under the same team and name."""

from uuid import UUID

from workspaces import sealing


def _label(team_id: UUID, name: str) -> bytes:
    return team_id.bytes + name.encode()


def seal(team_id: UUID, name: str, value: str) -> str:
    return sealing.seal(_label(team_id, name), value)


def unseal(team_id: UUID, name: str, sealed: str) -> bytes | None:
    return sealing.unseal(_label(team_id, name), sealed)
