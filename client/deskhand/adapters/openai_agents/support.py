"""Refuses what the SDK can ask for and Deskhand cannot do."""

import posixpath

from agents.sandbox import Manifest
from agents.sandbox.errors import ConfigurationError, ErrorCode
from agents.sandbox.types import User

from deskhand.adapters.container import ROOT, is_stored

_ONLY_ROOT = "Deskhand runs everything as root and stores no owners, so it has no users or groups."


def refusal(message: str) -> ConfigurationError:
    code = ErrorCode.SANDBOX_CONFIG_INVALID
    return ConfigurationError(message=message, error_code=code, op="start", context={})


def check_user(user: str | User | None) -> None:
    if (user.name if isinstance(user, User) else user) not in (None, "root"):
        raise refusal(_ONLY_ROOT)


def check_manifest(manifest: Manifest) -> None:
    if not is_stored(posixpath.normpath(manifest.root)):
        raise refusal(f"The manifest's root must be {ROOT} or a folder in it.")
    if manifest.users or manifest.groups or any(one.group for _, one in manifest.iter_entries()):
        raise refusal(_ONLY_ROOT)
    if manifest.mount_targets() or any(grant.host_path for grant in manifest.extra_path_grants):
        raise refusal("A manifest cannot mount anything. Give the workspace a Deskhand mount.")
