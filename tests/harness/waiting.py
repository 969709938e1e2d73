import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def eventually(condition: Callable[[], T | None], seconds: float = 60) -> T:
    """Gives the first true value. Pauses grow with the wait, since most checks are requests."""
    began = time.monotonic()
    while not (value := condition()):
        if (waited := time.monotonic() - began) > seconds:
            raise TimeoutError(f"Still false after {seconds} s: {condition}")
        time.sleep(min(0.02 + waited / 8, 0.25))
    return value
