"""The tool `read`, which pages through a file or an execution's output."""

import base64
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple, cast

from rest_framework import serializers

from execution import output
from execution.api.executions import ID
from execution.services import container_files, executions
from primitives import paths
from primitives.errors import DeskhandError
from primitives.output import whole_characters
from toolkit.definition import Arguments, Context, Media, Outcome, continue_hint, quoted, tool
from workspaces.api.fs import EncodingName
from workspaces.api.parsing import ContainerPath, RevisionNumber
from workspaces.services import reading
from workspaces.store import text

_DEFAULT_LINES = 2000
_NUMBER_BYTES = 8
# In base64 such an image is under 5 MB. Past that, a model's API may refuse the conversation.
IMAGE_BYTES, _PDF_BYTES = 3_700_000, 10 << 20
_MEDIA = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a.{0,64}\0", re.S),
    "image/webp": re.compile(rb"RIFF.{4}WEBPVP8", re.S),
    "application/pdf": re.compile(rb"%PDF-[12]\.\d"),
}
_OUTPUT = re.compile(rf"/executions/({ID})/(stdout|stderr)")


def output_path(execution: str, stream: str) -> str:
    return f"/executions/{execution}/{stream}"


class _PathOrOutput(ContainerPath):
    def to_internal_value(self, data: Any) -> Any:
        found = isinstance(data, str) and _OUTPUT.fullmatch(data)
        return found.groups() if found else super().to_internal_value(data)


class _Read(Arguments):
    path = _PathOrOutput(help_text="Relative to /workspace, or absolute.")
    offset = serializers.IntegerField(min_value=1, default=1, help_text="The first line.")
    limit = serializers.IntegerField(min_value=1, default=None, help_text="The most lines.")
    column = serializers.IntegerField(
        min_value=0, default=0, help_text="Bytes to skip in the first line, if it is very long."
    )
    revision = RevisionNumber(help_text="Read it as it was at this revision.")
    encoding = EncodingName()


class _Page(NamedTuple):
    lines: list[bytes]
    following: dict[str, int] | None


def _after_lines(pieces: Iterator[bytes], count: int) -> Iterator[bytes]:
    seen, is_open = 0, False
    for piece in pieces:
        if seen < count:
            ends = piece.count(b"\n")
            is_open = not piece.endswith(b"\n") if piece else is_open
            piece = piece.split(b"\n", count - seen)[-1] if seen + ends >= count else b""
            seen = min(seen + ends, count)
        yield piece
    if seen < count:
        raise DeskhandError("EINVAL", f"offset: It has only {seen + is_open} lines.")


def _page(
    pieces: Iterator[bytes], offset: int, column: int, limit: int, room: int, margin: int
) -> _Page:
    """Its use of memory does not grow with the file, or with a line."""
    data, skip = b"", column
    for piece in _after_lines(pieces, offset - 1):
        end = piece.find(b"\n", 0, skip)
        data += piece[skip if end < 0 else end :]
        skip = max(skip - len(piece), 0) if end < 0 else 0
        if len(data) > room:
            break
    lines, at = list[bytes](), 0
    while at < len(data) and len(lines) < limit:
        end = data.find(b"\n", at) + 1 or len(data)
        if end + margin * len(lines) > room:
            break
        lines.append(data[at:end])
        at = end
    if at == len(data):
        return _Page(lines, None)
    if lines:
        return _Page(lines, {"offset": offset + len(lines)} | ({"column": 0} if column else {}))
    size = whole_characters(data[:room])
    return _Page([data[:size]], {"offset": offset, "column": column + size})


def _text(
    context: Context,
    pieces: Iterator[bytes],
    encoding: Callable[[], text.Encoding | None],
    offset: int,
    column: int,
    limit: int | None,
) -> Outcome:
    """The encoding is known only once the page has been read."""
    is_program, room = bool(context.actor.parent), context.output_bytes
    most = limit or (room if is_program else _DEFAULT_LINES)
    margin = 0 if is_program else _NUMBER_BYTES
    raw, following = _page(pieces, offset, column, most, room, margin)
    if following and is_program and not limit:  # Code would mistake a part for the whole.
        message = f"It is over {room} bytes. Give a `limit` and follow `next`, or use exec."
        raise DeskhandError("EFBIG", message)
    lines = [line.decode(errors="replace") for line in raw]
    bare = (line.removesuffix("\n").removesuffix("\r") for line in lines)
    rows = [f"{number:>6}\t{line}" for number, line in enumerate(bare, offset)]
    content, found = "".join(lines), encoding() or text.UTF8
    rows = _encoding_notes(found, content) + rows if rows else []
    if following:
        is_cut = following["offset"] == offset
        rows.append(
            continue_hint("This line is not over." if is_cut else "There is more.", **following)
        )
    nothing = "[It is empty.]" if offset == 1 else f"[It has only {offset - 1} lines.]"
    data = {"content": content, "next": following, "encoding": found.name}
    return Outcome("\n".join(rows) or nothing, data)


def _encoding_notes(encoding: text.Encoding, content: str) -> list[str]:
    notes = [] if encoding.is_utf8 else [text.notice(encoding)]
    if is_damaged := "\ufffd" in content:
        notes.append(f"\ufffd may stand for bytes that are not valid {encoding.name}.")
    if is_damaged or encoding.is_guess:
        notes.append("If the text looks wrong, give `encoding`.")
    return [f"[{' '.join(notes)}]"] if notes else []


def media_type(start: bytes) -> str | None:
    return next((kind for kind, magic in _MEDIA.items() if magic.match(start)), None)


def _media(
    context: Context, file: reading.Download | container_files.Download, kind: str
) -> Outcome:
    path, size = file.entry.path, file.entry.node.size
    if size > (most := _PDF_BYTES if kind == "application/pdf" else IMAGE_BYTES):
        message = f"{quoted(path)} is {kind} of {size} bytes, and at most {most} can be shown."
        raise DeskhandError("EFBIG", f"{message} Make a smaller one with exec.", path)
    content = b"".join(file.read(0, most))
    data = {"path": paths.absolute(path), "size": size, "media_type": kind}
    if context.actor.parent:
        data["base64"] = base64.b64encode(content).decode()
    return Outcome(f"{quoted(path)}: {kind}, {size} bytes", data, (Media(kind, content),))


@tool(
    reading.READ,
    _Read,
    returns="{ content: string /* The whole text, unless there is a limit. */; size: number; "
    "encoding: string; next: { offset: number; column?: number } | null } "
    "| { media_type: string; base64: string } /* An image or a PDF. */",
    about_text="Text comes with line numbers, which are not part of the file, up to "
    f"{_DEFAULT_LINES} lines at a time; the last line says how to go on if there is more. PNG, "
    "JPEG, GIF, WebP and PDF files come as media.",
)
def read(
    context: Context,
    path: bytes | tuple[str, str],
    revision: int | None,
    encoding: text.Encoding | None,
    **window: Any,
) -> Outcome:
    """Read a file. Like the other file tools, it takes a path anywhere in the container, but only
    /workspace has a history."""
    if isinstance(path, tuple):
        execution = executions.open_output(context.actor, context.workspace, path[0])
        with closing(output.read_stream(execution.output_path, path[1])) as pieces:
            if not encoding:  # It is then UTF-8, as exec shows it.
                return _text(context, pieces, lambda: None, **window)
            if (source := text.Reader(pieces, encoding)).encoding is None:
                raise DeskhandError("EINVAL", f"The output is not text in {encoding.name}.")
            return _text(context, iter(source), lambda: encoding, **window)
    found = container_files.locate(context.actor, context.workspace, path)
    if not isinstance(found, container_files.Source):
        file = reading.open_file(context.actor, replace(found, revision=revision))
        return _file(context, file, path, encoding, window)
    if revision is not None:
        raise DeskhandError("EINVAL", f"revision: {container_files.NO_HISTORY}")
    outside = container_files.open_file(context.actor, found)
    return without_history(_file(context, outside, path, encoding, window))


def without_history(outcome: Outcome) -> Outcome:
    noted = f"[{container_files.NO_HISTORY}]\n{outcome.text}"
    return replace(outcome, text=noted, data=outcome.data | {"revision": None})


def _file(
    context: Context,
    file: reading.Download | container_files.Download,
    path: bytes,
    encoding: text.Encoding | None,
    window: dict[str, Any],
) -> Outcome:
    start, size = b"".join(file.read(0, text.SNIFFED_BYTES)), file.entry.node.size
    if kind := media_type(start):
        return _media(context, file, kind)
    with closing(cast(Any, file.read())) as pieces:
        source = text.Reader(pieces, encoding)
        if source.encoding is None:
            message = f"{quoted(path)} is binary ({size} bytes, some of them NUL)."
            message += " Look at it with exec, as with xxd."
            raise DeskhandError("EINVAL", message, path)
        outcome = _text(context, source.with_lf(), lambda: source.encoding, **window)
    outcome.data.update(path=paths.absolute(file.entry.path), size=size)
    return outcome
