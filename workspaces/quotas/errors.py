"""A refusal that time will lift."""

from primitives.errors import DeskhandError


class Throttled(DeskhandError):
    def __init__(self, message: str, retry_after: int = 1) -> None:
        super().__init__("EAGAIN", message)
        self.retry_after = retry_after  # In seconds.
