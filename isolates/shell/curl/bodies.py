"""What curl sends: data, forms and files. A file is read as it is sent."""

import os
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import quote_plus

from isolates.shell import codec
from isolates.shell.errors import Failure, FileError
from isolates.shell.link import Files
from isolates.shell.process import DEVICES, Process
from isolates.shell.usage import Args

DATA = ("d", "data-raw", "data-binary", "data-urlencode", "json")
FORM = ("F", "form-string")
_TYPES = {
    ".gif": "image/gif",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".png": "image/png",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
    ".htm": "text/html",
    ".html": "text/html",
    ".pdf": "application/pdf",
    ".xml": "application/xml",
}


@dataclass
class Body:
    parts: list[bytes | str] = field(default_factory=list)  # A str is the path of a file.
    content_type: str = ""

    def length(self, files: Files) -> int:
        return sum(files.stat(p).size if isinstance(p, str) else len(p) for p in self.parts)

    def pieces(self, files: Files, most: int) -> Iterator[bytes]:
        for part in self.parts:
            for whole in files.pieces(part) if isinstance(part, str) else [part]:
                yield from (whole[at : at + most] for at in range(0, len(whole), most))


def _named_file(option: str, value: str) -> str | None:
    if option == "data-urlencode":
        return value.partition("@")[2] if "@" in value and "=" not in value else None
    if option == "F":
        content = value.partition("=")[2]
        return content[1:].partition(";")[0] if content[:1] in ("@", "<") else None
    if option == "T":
        return value
    takes_file = option in ("d", "data-binary", "json", "H", "w")
    return value[1:] if takes_file and value.startswith("@") else None


def files_named(args: Args) -> list[str]:
    return [path for given in args.given if (path := _named_file(*given)) is not None]


async def source(p: Process, path: str) -> bytes | str:
    try:
        if path in DEVICES or path.startswith("/dev/fd/"):
            return await p.read(path)
        if p.files.stat(path).is_dir:
            raise FileError("EISDIR", path)
    except FileError as error:
        raise Failure(f"(26) Failed to open/read local data from {error}", 26) from None
    return path


async def content(p: Process, path: str) -> bytes:
    found = await source(p, path)
    return p.files.read(found) if isinstance(found, str) else found


async def data(p: Process) -> Body:
    is_json = "json" in p.args
    body = Body([], "application/json" if is_json else "application/x-www-form-urlencoded")
    for option, value in (given for given in p.args.given if given[0] in DATA):
        if any(body.parts) and option != "json":
            body.parts.append(b"&")
        path = _named_file(option, value)
        if option == "data-urlencode":
            name, separator, text = value.partition("=" if path is None else "@")
            name, text = (name, text) if separator else ("", value)
            raw = codec.raw(text) if path is None else await content(p, path)
            body.parts.append(codec.raw(f"{name}=" * bool(name) + quote_plus(raw)))
        elif path is None:
            body.parts.append(codec.raw(value))
        elif option == "d":
            body.parts.append((await content(p, path)).translate(None, b"\r\n"))
        else:
            body.parts.append(await source(p, path))
    return body


def _form_field(args: Args, option: str, value: str) -> tuple[str, str, dict[str, str]]:
    name, separator, rest = value.partition("=")
    text, *extras = rest.split(";") if option == "F" else [rest]
    settings = {key: setting for key, _, setting in (x.strip().partition("=") for x in extras)}
    is_fancy = text.lstrip("@<")[:1] in ('"', "(", ")") or (text[:1] == "@" and "," in text)
    is_fancy = option == "F" and (is_fancy or '"' in "".join(extras))
    if is_fancy or not (name and separator) or settings.keys() - {"type", "filename"}:
        raise args.lacks(f"-F {value}")
    return name, text.strip() if option == "F" else text, settings


async def form(p: Process) -> Body:
    boundary = "-" * 24 + os.urandom(8).hex()
    body = Body([], f"multipart/form-data; boundary={boundary}")
    for option, value in (given for given in p.args.given if given[0] in FORM):
        name, text, settings = _form_field(p.args, option, value)
        path = _named_file(option, value)
        if path is not None and text[0] == "@":
            settings.setdefault("filename", posixpath.basename(path))
            names = (settings["filename"], path)
            guesses = (_TYPES.get(posixpath.splitext(one)[1].lower()) for one in names)
            unknown = "" if path == "-" else "application/octet-stream"
            settings.setdefault("type", next(filter(None, guesses), unknown))
        head = f'--{boundary}\r\nContent-Disposition: form-data; name="{_quoted(name)}"'
        if "filename" in settings:
            head += f'; filename="{_quoted(settings["filename"])}"'
        if settings.get("type"):
            head += f"\r\nContent-Type: {settings['type']}"
        inner = codec.raw(text) if path is None else await source(p, path)
        body.parts += [codec.raw(f"{head}\r\n\r\n"), inner, b"\r\n"]
    body.parts.append(f"--{boundary}--\r\n".encode())
    return body


def _quoted(text: str) -> str:
    return text.replace('"', "%22").replace("\r", "%0D").replace("\n", "%0A")
