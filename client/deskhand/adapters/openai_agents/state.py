"""What the SDK serialises. The server's URL and the token are never part of it."""

from typing import Literal

from agents.sandbox.session import SandboxSessionState
from agents.sandbox.session.sandbox_client import BaseSandboxClientOptions
from pydantic import ConfigDict


class DeskhandSandboxClientOptions(BaseSandboxClientOptions):
    model_config = ConfigDict(extra="forbid")

    type: Literal["deskhand"] = "deskhand"
    workspace: str | None = None
    backend: str = "auto"
    timeout: float | None = None  # Seconds, for a command that is given none.
    delete_workspace: bool = False
    # For a workspace that has to be made. One that exists keeps its own.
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
