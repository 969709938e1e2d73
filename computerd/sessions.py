"""What each session carries from one command to the next. It lasts as long as the container."""

from dataclasses import dataclass, field
from typing import Any

from computerd.inside.agent import WORKSPACE

MOST = 256
_MOST_CHARACTERS = 1 << 20


@dataclass
class Session:
    cwd: str = WORKSPACE
    env: dict[str, str | None] = field(default_factory=dict)  # None stands for an unset variable.

    def update(self, changes: Any, inherited_cwd: str | None) -> None:
        """Takes only what a command changed, so that two at once do not undo each other's work."""
        match changes:
            case {"cwd": str(cwd), "env": dict(env)} if all(map(_is_value, env.values())):
                if cwd.startswith("/") and cwd != inherited_cwd:
                    self.cwd = cwd
                if len(str(merged := self.env | env)) < _MOST_CHARACTERS:
                    self.env = merged


def _is_value(value: object) -> bool:
    return value is None or isinstance(value, str)


class Sessions:
    def __init__(self) -> None:
        self._known: dict[str, Session] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._known

    def use(self, name: str) -> Session:
        """Past the limit, the one that was used longest ago is forgotten."""
        self._known[name] = session = self._known.pop(name, None) or Session()
        if len(self._known) > MOST:
            del self._known[next(iter(self._known))]
        return session
