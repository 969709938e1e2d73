"""Images and PDFs for a model. Nothing is sent before `isolates.media` has decoded it."""

import base64
import json
import re
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from execution import output
from isolates.pool import python_environment
from primitives.errors import DeskhandError
from toolkit.definition import Media

FILE_BYTES = 64 << 20
MOST_IMAGES = 8  # A notebook or a cell gives this many in one reply.
PDF = "application/pdf"
_SECONDS = 20
_MAGIC = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a.{0,64}\0",
    "image/webp": rb"RIFF.{4}WEBPVP8",
    "image/avif": rb"\0.{3}ftypavi[fs]",
    "image/bmp": rb"BM.{4}\0{4}",
    "image/tiff": rb"II\*\0|MM\0\*",
    "image/x-icon": rb"\0\0\x01\0[^\0]\0",
    PDF: rb"%PDF-[12]\.\d",
}
_slots = threading.Semaphore(2)


@dataclass(frozen=True)
class Prepared:
    """A part is a page of a PDF, or a piece of a long image."""

    problem: str = ""  # It completes "It cannot be shown, because".
    about: str = ""
    notes: list[str] = field(default_factory=list)
    media: Sequence[Media] = ()
    parts: int = 0
    shown: int = 0


def kind_of(start: bytes) -> str | None:
    return next((kind for kind, magic in _MAGIC.items() if re.match(magic, start, re.S)), None)


def image_in(result: dict[str, Any]) -> bytes | None:
    """Takes a cell's result, by MIME type. The bytes decide whether it is an image."""
    return next(
        (data for _, data in output.images(result) if kind_of(data) not in (None, PDF)), None
    )


def of_file(data: bytes, first: int, most: int) -> Prepared:
    return _prepared([(data, first, most)])[0]


def of_images(images: Sequence[bytes]) -> list[Prepared]:
    """Each is scaled to fit, and never cut into parts."""
    return _prepared([(data, None, 1) for data in images]) if images else []


def _prepared(jobs: list[tuple[bytes, int | None, int]]) -> list[Prepared]:
    request = [(base64.b64encode(data).decode(), kind_of(data), *how) for data, *how in jobs]
    if not _slots.acquire(timeout=2 * _SECONDS):
        raise DeskhandError("EAGAIN", "The server is busy with other images.")
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", "isolates.media"],
            input=json.dumps(request).encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=python_environment(),
            timeout=_SECONDS,
            check=True,
        )
    except subprocess.TimeoutExpired:
        return [Prepared(f"it takes over {_SECONDS} seconds to decode")] * len(jobs)
    except subprocess.CalledProcessError:
        return [Prepared("its decoder crashed")] * len(jobs)
    finally:
        _slots.release()
    answers = json.loads(done.stdout)
    for one in answers:
        one["media"] = [Media(kind, base64.b64decode(data)) for kind, data in one.get("media", ())]
    return [Prepared(**one) for one in answers]


def labels(images: Sequence[Prepared]) -> Iterator[str]:
    """Yields what stands in the text for each image."""
    numbers = count(1)
    for one in images:
        yield (
            f"[An image is left out: {one.problem}.]" if one.problem else f"[Image {next(numbers)}]"
        )
