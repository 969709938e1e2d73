"""What the SDK serialises, which never has the URL or the token, and what Deskhand refuses."""

import posixpath
from typing import Literal

from agents.sandbox import Manifest
from agents.sandbox.errors import ConfigurationError, ErrorCode
from agents.sandbox.session import SandboxSessionState
from agents.sandbox.session.sandbox_client import BaseSandboxClientOptions
from agents.sandbox.types import User
from pydantic import ConfigDict

from deskhand.adapters.container import ROOT, is_stored

_ONLY_ROOT = "Deskhand runs everything as root and stores no owners, so it has no users or groups."


class DeskhandSandboxClientOptions(BaseSandboxClientOptions):
    model_config = ConfigDict(extra="forbid")

    type: Literal["deskhand"] = "deskhand"
    workspace: str | None = None
    backend: str = "auto"
    timeout: float | None = None  # A command that is given no timeout gets these seconds.
    delete_workspace: bool = False
    # The rest apply to a workspace that has to be made. One that exists keeps its own.
    backends: tuple[str, ...] | None = None
    egress: dict[str, str] | None = None
    labels: dict[str, str] | None = None
    local_paths: tuple[str, ...] | None = None
    expires_in: int | None = None


class DeskhandSandboxSessionState(SandboxSessionState):
    type: Literal["deskhand"] = "deskhand"
    options: DeskhandSandboxClientOptions
    workspace: str
    workspace_id: str  # A name can pass to another workspace.
    is_new: bool  # It was made for this session, so a snapshot may fill it.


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
