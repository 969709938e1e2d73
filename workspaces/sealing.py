"""Encryption of stored values by AES-GCM, under a key that is kept outside the database.

A label says where a value belongs, so a value that is copied to another row does not decrypt.
"""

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


def seal(label: bytes, value: str) -> str:
    nonce = os.urandom(_NONCE_BYTES)
    sealed = _cipher().encrypt(nonce, value.encode(), label)
    return _VERSION + base64.b64encode(nonce + sealed).decode()


def unseal(label: bytes, sealed: str) -> bytes | None:
    """Returns None if the value was sealed under another key, or is damaged."""
    try:
        raw = base64.b64decode(sealed.removeprefix(_VERSION))
        return _cipher().decrypt(raw[:_NONCE_BYTES], raw[_NONCE_BYTES:], label)
    except (InvalidTag, ValueError):
        return None


def variable_label(workspace_id: UUID, name: str) -> bytes:
    return workspace_id.bytes + b"env:" + name.encode()


def secret_label(team_id: UUID, name: str) -> bytes:
    return team_id.bytes + name.encode()
