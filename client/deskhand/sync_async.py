"""One implementation for both clients.

Every method is written as a coroutine. The blocking client's transport never suspends, so its
coroutines run to their end in one step, with no event loop. The descriptors here do that, and give
each client its own types.
"""

from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from functools import update_wrapper
from types import MethodType
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, overload

from typing_extensions import TypeVar

if TYPE_CHECKING:
    from deskhand.transport import Transport


class Sync:
    """Methods block."""


class Async:
    """Methods are awaited."""


M = TypeVar("M", default=Sync)
P = ParamSpec("P")
T = TypeVar("T")


class Resource(Generic[M]):
    def __init__(self, transport: "Transport", route: str = "") -> None:
        self._http, self._route = transport, route


def _finish(step: Coroutine[Any, Any, T]) -> T:
    try:
        step.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise RuntimeError("The blocking client was given something to await. Use AsyncDeskhand.")


def _iterate(source: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    try:
        while True:
            yield _finish(source.asend(None))
    except StopAsyncIteration:
        return
    finally:
        _finish(source.aclose())


class _Method:
    def __init__(self, awaited: Callable[..., Any], drive: Callable[[Any], Any]) -> None:
        self._awaited = awaited
        self._blocking = update_wrapper(lambda *a, **named: drive(awaited(*a, **named)), awaited)
        update_wrapper(self, awaited)  # type: ignore[arg-type]

    def _bound(self, owner: Resource[Any] | None) -> Any:
        if owner is None:
            return self
        return MethodType(self._awaited if owner._http.is_async else self._blocking, owner)


class call(_Method, Generic[P, T]):
    """Wraps a method that has one result. Other methods await its `inner`."""

    def __init__(self, inner: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> None:
        super().__init__(inner, _finish)
        self.inner = inner

    @overload
    def __get__(self, owner: None, kind: type) -> Self: ...
    @overload
    def __get__(self, owner: Resource[Sync], kind: type) -> Callable[P, T]: ...
    @overload
    def __get__(
        self, owner: Resource[Async], kind: type
    ) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, owner: Resource[Any] | None, kind: type) -> Any:
        return self._bound(owner)


class iterator(_Method, Generic[P, T]):
    """Wraps a method whose results come as they are iterated."""

    def __init__(self, inner: Callable[Concatenate[Any, P], AsyncGenerator[T, None]]) -> None:
        super().__init__(inner, _iterate)
        self.inner = inner

    @overload
    def __get__(self, owner: None, kind: type) -> Self: ...
    @overload
    def __get__(
        self, owner: Resource[Sync], kind: type
    ) -> Callable[P, Generator[T, None, None]]: ...
    @overload
    def __get__(
        self, owner: Resource[Async], kind: type
    ) -> Callable[P, AsyncGenerator[T, None]]: ...
    def __get__(self, owner: Resource[Any] | None, kind: type) -> Any:
        return self._bound(owner)
