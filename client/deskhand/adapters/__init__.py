"""Deskhand as the sandbox of an agent framework. Each adapter needs an extra."""

from importlib.util import find_spec


def require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        message = f"This adapter needs {module}. From a checkout: pip install './client[{extra}]'"
        raise ModuleNotFoundError(message, name=module)
