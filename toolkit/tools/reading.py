"""The tool `read`, which pages through a file or an execution's output."""

import base64
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple, cast

from rest_framework import serializers

from execution import output, screen
from execution.api.executions import ID
from execution.services import container_files, executions
from primitives import paths
from primitives.errors import DeskhandError
from primitives.output import whole_characters
from toolkit import media, notebooks
from toolkit.arguments import Arguments, refuse, unquoted
from toolkit.definition import Context, Outcome, continue_hint, plural, quoted, tool
from workspaces.api.fs import EncodingName
from workspaces.api.parsing import ContainerPath, RevisionNumber
from workspaces.services import reading
from workspaces.store import text

File = reading.Download | container_files.Download

_DEFAULT_LINES = 2000
_NUMBER_BYTES = 8
_OUTPUT = re.compile(rf"/executions/({ID})/(stdout|stderr)")


def output_path(execution: str, stream: str) -> str:
    return f"/executions/{execution}/{stream}"


class _PathOrOutput(ContainerPath):
    def to_internal_value(self, data: Any) -> Any:
        found = isinstance(data, str) and _OUTPUT.fullmatch(data)
        return found.groups() if found else super().to_internal_value(data)


class _Read(Arguments):
    path = _PathOrOutput(help_text="Relative to /workspace, or absolute.")
    offset = serializers.IntegerField(
        min_value=1, default=1, help_text="The first line, or page of a PDF."
    )
    limit = serializers.IntegerField(min_value=1, default=None, help_text="The most lines.")
    column = serializers.IntegerField(
        min_value=0, default=0, help_text="Bytes to skip in the first line, if it is very long."
    )
    revision = RevisionNumber(help_text="Read it as it was at this revision.")
    encoding = EncodingName()
    raw = serializers.BooleanField(
        default=False, help_text="A notebook as JSON, or output with its control characters."
    )

    def reshape(self, given: dict[str, Any]) -> None:
        span = unquoted(given.pop("view_range", None))
        if "end_line" in given:
            span = [given.get("offset", 1), given.pop("end_line")]
        if span is not None:
            if not re.fullmatch(r"\[\d{1,9}, (-1|\d{1,9})\]", str(span).replace("'", "")):
                refuse("limit", "Give offset and limit, as whole numbers.")
            first, last = max(int(span[0]), 1), int(span[1])
            if 0 < last < first:
                refuse("limit", "The last line comes before the first.")
            given |= {"offset": first, "limit": last - first + 1 if last > 0 else None}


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
    """The pieces begin at the line `offset`. Memory does not grow with the file, or a line."""
    data, skip = b"", column
    for piece in pieces:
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
    as_on_screen: bool = False,
) -> Outcome:
    """The encoding is known only once the page has been read."""
    is_program, room = bool(context.actor.parent), context.output_bytes
    most = limit or (room if is_program else _DEFAULT_LINES)
    margin = 0 if is_program else _NUMBER_BYTES
    pieces = _after_lines(pieces, offset - 1)
    if as_on_screen:
        pieces = map(str.encode, screen.texts(((1, piece) for piece in pieces), height=1))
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


def _whole(file: File, most: int, what: str, advice: str) -> bytes:
    path, size = file.entry.path, file.entry.node.size
    if size > most:
        message = f"{quoted(path)} is {what} of {size} bytes, and at most {most} can be read."
        raise DeskhandError("EFBIG", f"{message} {advice}", path)
    return b"".join(file.read(0, most))


def _media(context: Context, file: File, kind: str, offset: int, limit: int | None) -> Outcome:
    """A model gets what its API takes, and a program gets the file as it is."""
    path, size, advice = file.entry.path, file.entry.node.size, "Make a smaller one with exec."
    data: dict[str, Any] = {"media_type": kind}
    if context.actor.parent:
        content = _whole(file, context.output_bytes, kind, advice)
        return Outcome("", data | {"base64": base64.b64encode(content).decode()})
    found = media.of_file(_whole(file, media.FILE_BYTES, kind, advice), offset, limit or size)
    noun = "page" if kind == media.PDF else "part"
    if found.problem:
        message = f"{quoted(path)} cannot be shown, because {found.problem}. Look at it with exec."
        raise DeskhandError("EINVAL", message, path)
    if not found.shown:
        raise DeskhandError("EINVAL", f"offset: It has only {plural(found.parts, noun)}.")
    last = offset + found.shown - 1
    rows = [" ".join([f"{quoted(path)}: {kind}, {size} bytes, {found.about}.", *found.notes])]
    if found.parts > 1 and (found.shown < found.parts or noun == "part"):
        rows.append(f"Here are {noun}s {offset} to {last} of {found.parts}.")
    data["next"] = following = {"offset": last + 1} if last < found.parts else None
    rows += [continue_hint("There is more.", **following)] if following else []
    return Outcome("\n".join(rows), data, tuple(found.media))


def _notebook(context: Context, file: File, window: dict[str, Any]) -> Outcome | None:
    """It pages like text, and each page brings its own images."""
    content = _whole(file, notebooks.FILE_BYTES, "a notebook", "Set raw, or use exec.")
    if (notebook := notebooks.parse(content)) is None:
        return None
    offset, limit = window["offset"], window["limit"] or _DEFAULT_LINES
    later = [number for number in notebook.images if number >= offset]
    limit = min([limit, *(number - offset for number in later[media.MOST_IMAGES :][:1])])

    def page() -> Outcome:
        whole = "\n".join(notebook.lines).encode(errors="replace")
        return _text(context, iter([whole]), lambda: None, offset, window["column"], limit)

    end = (page().data["next"] or {"offset": len(notebook.lines) + 1})["offset"]
    numbers = [number for number in later if number < end]
    images = media.of_images([notebook.images[number] for number in numbers])
    for number, label in zip(numbers, media.labels(images), strict=True):
        notebook.lines[number - 1] = label
    outcome = page()
    title = f"[A notebook of {plural(len(notebook.sources), 'cell')}. For its JSON, set raw.]"
    shown = tuple(one for image in images for one in image.media)
    return replace(outcome, text=f"{title}\n{outcome.text}", media=shown)


@tool(
    reading.READ,
    _Read,
    returns="{ content: string /* The whole text, unless there is a limit. */; size: number; "
    "encoding: string; next: { offset: number; column?: number } | null } "
    "| { media_type: string; base64: string } /* An image or a PDF. */",
    about_text="Text comes with line numbers, which are not part of the file, up to "
    f"{_DEFAULT_LINES} lines at a time; the last line says how to go on if there is more. "
    "Images and PDFs come as media, and notebooks as cells with their plots.",
)
def read(
    context: Context,
    path: bytes | tuple[str, str],
    revision: int | None,
    encoding: text.Encoding | None,
    raw: bool,
    **window: Any,
) -> Outcome:
    """Read a file. Like the other file tools, it takes a path anywhere in the container, but only
    /workspace has a history."""
    raw |= bool(context.actor.parent)
    if isinstance(path, tuple):
        window["as_on_screen"] = not raw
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
        return _file(context, file, encoding, raw, window)
    if revision is not None:
        raise DeskhandError("EINVAL", f"revision: {container_files.NO_HISTORY}")
    outside = container_files.open_file(context.actor, found)
    return without_history(_file(context, outside, encoding, raw, window))


def without_history(outcome: Outcome) -> Outcome:
    noted = f"[{container_files.NO_HISTORY}]\n{outcome.text}"
    return replace(outcome, text=noted, data=outcome.data | {"revision": None})


def _file(
    context: Context, file: File, encoding: text.Encoding | None, raw: bool, window: dict[str, Any]
) -> Outcome:
    (path, node), outcome = file.entry, None
    if kind := media.kind_of(b"".join(file.read(0, text.SNIFFED_BYTES))):
        outcome = _media(context, file, kind, window["offset"], window["limit"])
    elif notebooks.is_named_so(path) and not raw:
        outcome = _notebook(context, file, window)
    if outcome is None:
        with closing(cast(Any, file.read())) as pieces:
            source = text.Reader(pieces, encoding)
            if source.encoding is None:
                message = f"{quoted(path)} is binary ({node.size} bytes, some of them NUL)."
                message += " Look at it with exec, as with file or xxd."
                raise DeskhandError("EINVAL", message, path)
            outcome = _text(context, source.with_lf(), lambda: source.encoding, **window)
    outcome.data.update(path=paths.absolute(path), size=node.size)
    return outcome
