"""Bytes as text and back: base64, checksums, od, xxd and hexdump."""

import base64
import binascii
import hashlib
import re
from collections.abc import Callable, Iterator

from isolates.shell import codec
from isolates.shell.errors import Failure, Unsupported
from isolates.shell.process import Process
from isolates.shell.usage import command

_SHOWN = bytes(byte if 32 <= byte < 127 else 46 for byte in range(256))
_NAMED = dict(zip(b"\0\a\b\f\n\r\t\v", "0abfnrtv", strict=True))
_OD_TYPES: dict[str, Callable[[int], str]] = {
    "x1": " {:02x}".format,
    "o1": " {:03o}".format,
    "u1": " {:3}".format,
    "c": lambda b: (
        f"  \\{_NAMED[b]}" if b in _NAMED else f"   {b:c}" if 32 <= b < 127 else f" {b:03o}"
    ),
}


def _one_input(p: Process) -> str:
    if len(p.inputs) > 1:
        raise p.args.lacks("with more than one file")
    return p.inputs[0]


def _rows(data: bytes, length: int) -> Iterator[tuple[int, bytes]]:
    return ((at, data[at : at + length]) for at in range(0, len(data), length))


@command("base64", "d|decode w|wrap=")
async def base64_(p: Process) -> None:
    data = await p.read(_one_input(p))
    if "d" not in p.args:
        text, width = base64.b64encode(data), p.args.number("w", 76)
        p.write_lines([row for _, row in _rows(text, width)]) if width else p.write(text)
        return
    for piece in re.findall(rb"[^=]+=*|=+", data.replace(b"\n", b"")):
        try:
            p.write(base64.b64decode(piece, validate=True))
        except binascii.Error:
            # GNU gives what it could decode, which scripts rely on for unpadded tokens.
            good = re.split(rb"[^A-Za-z0-9+/]", piece)[0]
            p.write(base64.b64decode(good[: len(good) - (len(good) % 4 == 1)] + b"=="))
            raise Failure("invalid input") from None


async def _digest(p: Process, path: str) -> str:
    digest = hashlib.new(p.args.name.removesuffix("sum"))
    async for chunk in p.chunks(path):
        digest.update(chunk)
    return digest.hexdigest()


async def _verify(p: Process, listing: str) -> None:
    length = 2 * hashlib.new(p.args.name.removesuffix("sum")).digest_size
    lines = [codec.text(line) for line in await p.lines(listing)]
    if not lines:
        raise Failure(f"{listing}: no checksum lines found")
    for line in lines:
        if not (found := re.fullmatch(rf"([0-9a-fA-F]{{{length}}}) [ *]([^\r]+)", line)):
            raise Unsupported(f"a reading of a checksum line in {listing}")
        verdict = "FAILED open or read"
        with p.continue_on_error():
            verdict = "OK" if await _digest(p, found[2]) == found[1].lower() else "FAILED"
        p.status |= verdict != "OK"
        if "status" not in p.args and (verdict != "OK" or "quiet" not in p.args):
            p.print(f"{found[2]}: {verdict}")


@command("md5sum sha1sum sha224sum sha256sum sha384sum sha512sum", "c|check quiet status")
async def checksum(p: Process) -> None:
    for path in p.inputs:
        with p.continue_on_error():
            if "c" in p.args:
                await _verify(p, path)
                continue
            shown = path.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
            p.print("\\" * (shown != path) + f"{await _digest(p, path)}  {shown}")


async def _span(p: Process, skip: str, count: str) -> tuple[int, bytes]:
    start, data = p.args.number(skip), bytearray()
    end = start + p.args.number(count, 1 << 62)
    async for chunk in p.chunks(_one_input(p)):
        data += chunk
        if len(data) >= end:
            break
    if start > len(data):
        raise p.args.lacks("past the end of its input")
    return start, bytes(data[start:end])


def _squeezed(data: bytes, keeps_all: bool) -> Iterator[tuple[int, bytes | None]]:
    """Yields rows of 16 bytes. None stands for a run of rows like the one before."""
    previous, is_repeating = None, False
    for at, row in _rows(data, 16):
        if keeps_all or row != previous:
            yield at, row
        elif not is_repeating:
            yield at, None
        previous, is_repeating = row, row == previous


@command("od", "A|address-radix= t|format= c b v N= j=")
async def od(p: Process) -> None:
    args = p.args
    types = [{"c": "c", "b": "o1"}.get(n, value) for n, value in args.given if n in ("c", "b", "t")]
    if len(types) != 1 or types[0] not in _OD_TYPES or args.get("A", "o") not in tuple("odxn"):
        raise args.lacks("with this format")
    start, data = await _span(p, "j", "N")
    address = {"o": "{:07o}", "d": "{:07}", "x": "{:06x}", "n": ""}[p.args.get("A", "o")].format
    for at, row in _squeezed(data, "v" in p.args):
        p.print(address(start + at) + "".join(map(_OD_TYPES[types[0]], row)) if row else "*")
    if last := address(start + len(data)):
        p.print(last)


@command("hexdump", "C v n= s=")
async def hexdump(p: Process) -> None:
    if "C" not in p.args:
        raise p.args.lacks("without -C")
    start, data = await _span(p, "s", "n")
    for at, row in _squeezed(data, "v" in p.args):
        halves = row and f"{row[:8].hex(' '):23}  {row[8:].hex(' '):23}"
        p.print(f"{start + at:08x}  {halves}  |{row.translate(_SHOWN).decode()}|" if row else "*")
    if data:
        p.print(f"{start + len(data):08x}")


@command("xxd", "p r l= s= c= g=")
async def xxd(p: Process) -> None:
    args = p.args
    if "r" in args and "p" not in args:
        raise args.lacks("-r without -p")
    start, data = await _span(p, "s", "l")
    if "r" in args:
        if not re.fullmatch(rb"(?:[0-9a-fA-F]{2})*", digits := b"".join(data.split())):
            raise args.lacks("-r on anything but pairs of digits")
        p.write(binascii.unhexlify(digits))
        return
    length = args.number("c", 30 if "p" in args else 16, least=1)
    group = args.number("g", 2, least=1)
    width = len(bytes(min(length, 256)).hex(" ", -group))
    for at, row in _rows(data, length):
        text = f"{row.hex(' ', -group):{width}}  {row.translate(_SHOWN).decode()}"
        p.print(row.hex() if "p" in args else f"{start + at:08x}: {text}")
