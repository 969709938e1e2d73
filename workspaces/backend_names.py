"""The backends that a workspace may list. The app that owns them says which there are."""

from collections.abc import Callable

sources: list[Callable[[], list[str]]] = []


def known() -> list[str]:
    return [name for source in sources for name in source()]
