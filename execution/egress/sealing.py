"""Secrets at rest: AES-GCM, under a key that is kept outside the database."""

import base64
import hashlib
import os
from uuid import UUID

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings

_VERSION = "1:"
_NONCE_BYTES = 12


def _cipher() -> AESGCM:
    return AESGCM(hashlib.sha256(settings.SECRETS_KEY.encode()).digest())


def _label(team_id: UUID, name: str) -> bytes:
    """So that a value which is copied to another row does not open."""
    return team_id.bytes + name.encode()


def seal(team_id: UUID, name: str, value: str) -> str:
    nonce = os.urandom(_NONCE_BYTES)
    sealed = _cipher().encrypt(nonce, value.encode(), _label(team_id, name))
    return _VERSION + base64.b64encode(nonce + sealed).decode()


def unseal(team_id: UUID, name: str, sealed: str) -> bytes | None:
    """None if it was sealed under another key, or is damaged."""
    try:
        raw = base64.b64decode(sealed.removeprefix(_VERSION))
        return _cipher().decrypt(raw[:_NONCE_BYTES], raw[_NONCE_BYTES:], _label(team_id, name))
    except (InvalidTag, ValueError):
        return None
