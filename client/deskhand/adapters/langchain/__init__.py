"""A sandbox backend for LangChain's deepagents."""

from deskhand.adapters import require

require("deepagents", extra="langchain")

from deskhand.adapters.langchain.sandbox import DeskhandSandbox  # noqa: E402

__all__ = ["DeskhandSandbox"]
