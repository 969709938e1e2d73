"""Reading an execution's output. `primitives.output` has its format."""

import base64
import codecs
import errno
import json
import shutil
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from execution.models import OUTPUT_SUFFIXES, Execution
from primitives.errors import DeskhandError
from primitives.output import LOCK, RESIZE, STREAMS, OutputReader, log_of, tail_start
from workspaces.api.parsing import parse_json_value
from workspaces.store import locks

IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_NUMBERS = {name: number for number, name in STREAMS.items()}


def read_stream(path: Path, name: str, tail: int | None = None) -> Generator[bytes, None, None]:
    """With `tail`, it yields at most so many bytes from the end."""
    wanted = _NUMBERS[name]
    after, skip = (0, 0) if tail is None else tail_start(path, tail, (wanted,))
    left = 1 << 62 if tail is None else tail
    for record in OutputReader(path, after).records(lambda stream, _: stream == wanted):
        # If the log has moved on meanwhile, the record to be cut is gone.
        yield (data := record.data[skip if record.number == after + 1 else 0 :][:left])
        if not (left := left - len(data)):
            return


def heads(path: Path, limit: int) -> dict[int, bytes]:
    """Returns the first `limit` bytes of each stream, and one more byte if it goes on."""
    found = {stream: bytearray() for stream in STREAMS}
    for record in OutputReader(path).records(lambda n, _: n in found and len(found[n]) <= limit):
        found[record.stream] += record.data
    return {stream: bytes(data[: limit + 1]) for stream, data in found.items()}


def has_lost_start(path: Path) -> bool:
    """Says whether the log has dropped its oldest records."""
    if not log_of(path).exists():
        return False
    reader = OutputReader(path)
    next(reader.records(lambda *_: reader.is_in_log), None)
    return reader.has_gap


def may_grow(execution: Execution) -> bool:
    """Says whether it runs, or has left jobs that can still write to its output."""
    return not execution.is_final or locks.is_held(log_of(execution.output_path) / LOCK)


def results(execution: Execution) -> list[dict[str, Any]]:
    """Returns what a cell displayed. The file holds only text, so JSON is parsed within limits."""
    try:
        found: list[dict[str, str]] = json.loads(execution.results_path.read_bytes())
    except (FileNotFoundError, ValueError):
        return []
    return [{kind: _parsed(kind, text) for kind, text in one.items()} for one in found]


def images(result: dict[str, Any]) -> Iterator[tuple[str, bytes]]:
    """Yields each form of a result that claims to be an image, with the type that it claims."""
    for kind in (kind for kind in IMAGES if kind in result):
        with suppress(ValueError):
            yield kind, base64.b64decode(result[kind])


def _parsed(kind: str, text: str) -> Any:
    try:
        return parse_json_value(text.encode(), kind) if kind.endswith(("/json", "+json")) else text
    except DeskhandError:
        return text


def recording(execution: Execution) -> Iterator[bytes]:
    """Yields a terminal's output as the lines of an asciicast, version 2."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    began, size = None, ""
    for _, stream, data, ms in OutputReader(execution.output_path).records():
        event: Any
        if began is None and stream == RESIZE:
            began, size = ms, data.decode()
            width, height = map(int, size.split("x"))
            started = (execution.started_at or execution.created_at).timestamp() + ms / 1000
            event = {"version": 2, "width": width, "height": height, "timestamp": int(started)}
        elif began is None or (stream == RESIZE and data.decode() == size):
            continue
        elif stream == RESIZE:
            event = [(ms - began) / 1000, "r", size := data.decode()]
        else:
            event = [(ms - began) / 1000, "o", decoder.decode(data)]
        yield json.dumps(event).encode() + b"\n"


def file_names(key: str) -> list[str]:
    """Names what a finished execution keeps, in its workspace's folder. A folder has a slash."""
    return [*(f"executions/{key}{suffix}" for suffix in OUTPUT_SUFFIXES), f"executions/{key}.log/"]


def erase(folder: Path, key: str) -> None:
    *files, log = file_names(key)
    for name in files:
        (folder / name).unlink(missing_ok=True)
    while (folder / log).exists():  # A job may add a segment meanwhile.
        try:
            shutil.rmtree(folder / log)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.ENOENT):
                raise


def displayed(result: dict[str, Any]) -> str:
    """Takes a cell's result, by MIME type, and returns its text, or else names its types."""
    return str(result.get("text/markdown") or result.get("text/plain") or ", ".join(result))
