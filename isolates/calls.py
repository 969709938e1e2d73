"""Dispatches an isolate's calls on the host, and checks their untrusted arguments."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


class Reply(NamedTuple):
    """A call returns this to answer with bytes as well as JSON."""

    value: Any
    data: bytes


def call(method: F) -> F:
    """Offers a method to isolates. Its annotations are enforced, and `data` is the payload."""
    parameters = list(inspect.signature(method).parameters.values())[1:]
    kinds = [parameter.annotation for parameter in parameters if parameter.name != "data"]
    method.signature = kinds, len(kinds) < len(parameters)  # type: ignore[attr-defined]
    return method


def _fits(value: Any, kind: Any) -> bool:
    if kind == list[str]:
        return type(value) is list and all(type(item) is str for item in value)
    return type(value) is kind and (kind is not int or abs(value) < 1 << 63)


class Calls:
    def __init__(self, *providers: object) -> None:
        self._methods = {
            name: getattr(provider, name)
            for provider in providers
            for name, member in vars(type(provider)).items()
            if hasattr(member, "signature")
        }

    def dispatch(self, message: dict[str, Any], data: bytes) -> Any:
        """Raises ConnectionError for a message that no runtime of ours would send."""
        name, arguments = message.get("call"), message.get("args")
        method = self._methods.get(name) if type(name) is str else None
        if method is None or type(arguments) is not list:
            raise ConnectionError("an unknown call")
        kinds, takes_data = method.signature
        if len(arguments) != len(kinds) or not all(map(_fits, arguments, kinds)):
            raise ConnectionError("a call with the wrong arguments")
        return method(*arguments, data) if takes_data else method(*arguments)
