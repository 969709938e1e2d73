"""Progress bars, for a terminal only."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from deskhand.folders import Progress


@contextmanager
def progress_bars(is_wanted: bool) -> Iterator["Progress | None"]:
    if not (is_wanted and sys.stderr.isatty()):
        yield None
        return
    from tqdm import tqdm

    bar: Any = None

    def show(stage: str, done: int, total: int) -> None:
        nonlocal bar
        if bar is None or bar.desc != stage or done < bar.n:
            shown.close()
            units: Any = {"unit": "B", "unit_scale": True, "unit_divisor": 1024}
            bar = shown.enter_context(tqdm(desc=stage, total=total, leave=False, **units))
        bar.update(done - bar.n)

    with ExitStack() as shown:
        yield show
