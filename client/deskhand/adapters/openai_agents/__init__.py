"""A sandbox client for the OpenAI Agents SDK."""

from deskhand.adapters import require

require("agents", extra="openai-agents")

from deskhand.adapters.openai_agents.client import DeskhandSandboxClient  # noqa: E402
from deskhand.adapters.openai_agents.session import DeskhandSandboxSession  # noqa: E402
from deskhand.adapters.openai_agents.state import (  # noqa: E402
    DeskhandSandboxClientOptions,
    DeskhandSandboxSessionState,
)

__all__ = [
    "DeskhandSandboxClient",
    "DeskhandSandboxClientOptions",
    "DeskhandSandboxSession",
    "DeskhandSandboxSessionState",
]
