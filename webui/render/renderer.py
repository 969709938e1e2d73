"""Highlights and renders Markdown in a process of its own.

A lexer's patterns can take hours on text made for it, and would hold the interpreter's lock for
all that time. Here the kernel ends the process, and the page shows plain text.
"""

import json
import resource
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from html import escape
from typing import Any

from django.utils.safestring import SafeString

SECONDS = 3
_MEMORY_BYTES = 1 << 30
MAX_CHARACTERS = 300_000
_ANSWER_BYTES = 6 << 20

_slots = threading.Semaphore(2)
_idle: list[subprocess.Popen[bytes]] = []


def highlighted(lines: list[str], filename: str = "", language: str = "") -> list[SafeString]:
    found = _call("highlight", "\n".join(lines), filename, language) if lines else None
    return list(map(SafeString, found or map(escape, lines)))


def markdown(text: str, url: str, folder: str, query: str) -> SafeString | None:
    found = _call("markdown", text, url, folder, query)
    return None if found is None else SafeString(found)


def _call(job: str, text: str, *more: str) -> Any:
    if len(text) > MAX_CHARACTERS or not _slots.acquire(timeout=SECONDS):
        return None
    try:
        process = _take_process()
        assert process.stdin
        assert process.stdout
        with suppress(OSError, ValueError):
            process.stdin.write(json.dumps([job, text, *more]).encode() + b"\n")
            process.stdin.flush()
            answer = json.loads(process.stdout.readline())
            _idle.append(process)
            return answer
        process.kill()
        process.communicate()
        return None
    finally:
        _slots.release()


def _take_process() -> subprocess.Popen[bytes]:
    with suppress(IndexError):
        return _idle.pop()
    command = [sys.executable, "-P", "-m", "webui.render.renderer"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _serve() -> None:
    """Answers one job for each line of input, until the server closes the pipe."""
    from telemetry import logs
    from webui.render.highlight import highlight
    from webui.render.markdown import render

    logs.set_up("renderer")
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    for line in sys.stdin.buffer:
        job, *arguments = json.loads(line)
        signal.alarm(SECONDS)
        answer = json.dumps((highlight if job == "highlight" else render)(*arguments))
        signal.alarm(0)
        # Small Markdown can yield huge HTML, since each reference to a link repeats its URL.
        print(answer if len(answer) <= _ANSWER_BYTES else "null", flush=True)


if __name__ == "__main__":
    _serve()
