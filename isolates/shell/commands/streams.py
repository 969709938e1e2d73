"""Commands that pass bytes along whole: cat, head, tail, tee, wc, tac, rev and split."""

import itertools
import re
import string
import unicodedata
from collections.abc import Iterator

from isolates.shell import codec
from isolates.shell.errors import Failure, Unsupported
from isolates.shell.process import Process
from isolates.shell.usage import Args, command, only_stdin, size
from workspaces.store.lines import with_ends

_INVISIBLE = re.compile(rb"[^\t\n -~]")
_WORD = re.compile("[^ \t\n\v\f\r\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u2060\u3000]+")
_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\udc80-\udcff]+")


def _visible(found: re.Match[bytes]) -> bytes:
    high, low = divmod(found[0][0], 128)
    return b"M-" * high + (bytes([low]) if 32 <= low < 127 else b"^" + bytes([low ^ 64]))


@command("cat", "n|number b|number-nonblank s|squeeze-blank A|show-all E|show-ends T v e t")
async def cat(p: Process) -> None:
    args, number, blanks, at_start = p.args, 0, 0, True
    for path in p.inputs:
        with p.continue_on_error():
            if not args.given:
                async for chunk in p.chunks(path):
                    p.write(chunk)
                continue
            async for block in p.blocks(path):
                if args.has("v", "A", "e", "t"):
                    block = _INVISIBLE.sub(_visible, block)
                if args.has("T", "A", "t"):
                    block = block.replace(b"\t", b"^I")
                for line in with_ends(block):
                    blanks = blanks + 1 if at_start and line == b"\n" else 0
                    if blanks > 1 and "s" in args:
                        continue
                    if at_start and (not blanks if "b" in args else "n" in args):
                        p.write(b"%6d\t" % (number := number + 1))
                    at_start = line.endswith(b"\n")
                    if args.has("E", "A", "e"):
                        line = line.replace(b"\r\n", b"^M\n").replace(b"\n", b"$\n")
                    p.write(line)


def _amount(args: Args) -> tuple[bool, str, int]:
    """Returns whether the command counts bytes, the sign in front, and the number."""
    unit = args.last_of("n", "c")
    text = args.get(unit, "10")
    sign = text[0] if text.startswith(("+", "-")) else ""
    return unit == "c", sign, size(text.removeprefix(sign))


def _titled(p: Process) -> Iterator[str]:
    has_titles = {"v": True, "q": False}.get(p.args.last_of("q", "v"), len(p.inputs) > 1)
    gap = ""
    for path in p.inputs:
        if has_titles and (path.startswith("/dev/") or path == "-" or p.files.try_stat(path)):
            p.print(f"{gap}==> {'standard input' if path == '-' else path} <==")
            gap = "\n"
        yield path


def _after_lines(data: bytes, count: int) -> int:
    """Returns the offset at which the first `count` lines end."""
    if data.count(b"\n") < count:
        return len(data)
    return len(data) - len(data.split(b"\n", count)[-1])


def _last(data: bytes, in_bytes: bool, count: int) -> int:
    """Returns the offset at which the last `count` lines or bytes begin."""
    if in_bytes or not count:
        return max(len(data) - count, 0)
    pieces = data.removesuffix(b"\n").rsplit(b"\n", count)
    return len(pieces[0]) + 1 if len(pieces) > count else 0


_HEAD_AND_TAIL_OPTIONS = "n|lines= c|bytes= q|quiet|silent v|verbose"


@command("head", _HEAD_AND_TAIL_OPTIONS, digits="n")
async def head(p: Process) -> None:
    in_bytes, sign, count = _amount(p.args)
    for path in _titled(p):
        with p.continue_on_error():
            if sign == "-":
                data = await p.read(path)
                p.write(data[: _last(data, in_bytes, count)])
                continue
            left = count
            async for chunk in p.chunks(path):
                kept = chunk[: left if in_bytes else _after_lines(chunk, left)]
                p.write(kept)
                if not (left := left - (len(kept) if in_bytes else kept.count(b"\n"))):
                    break


@command("tail", _HEAD_AND_TAIL_OPTIONS, digits="n")
async def tail(p: Process) -> None:
    if any(path.startswith("+") for path in p.args.operands):
        raise p.args.lacks("+NUMBER")
    if len(p.args.operands) > 1 and p.args.typed[0][1:].isdigit():
        raise Failure("option used in invalid context: use -n with several files")
    in_bytes, sign, count = _amount(p.args)
    for path in _titled(p):
        with p.continue_on_error():
            skip, held, trimmed = max(count - 1, 0), bytearray(), 0
            async for chunk in p.chunks(path):
                if sign == "+":
                    cut = skip if in_bytes else _after_lines(chunk, skip)
                    skip -= len(chunk[:cut]) if in_bytes else chunk.count(b"\n", 0, cut)
                    p.write(chunk[cut:])
                    continue
                held += chunk
                if len(held) > 2 * trimmed + (1 << 20):
                    del held[: _last(bytes(held), in_bytes, count)]
                    trimmed = len(held)
            p.write(bytes(held[_last(bytes(held), in_bytes, count) :]))


@command("tee", "a|append", only_stdin)
async def tee(p: Process) -> None:
    opened = []
    for path in p.args.operands:
        with p.continue_on_error():
            p.save(path, append="a" in p.args)
            opened.append(path)
    async for chunk in p.chunks("-"):
        for path in opened:
            p.save(path, chunk, append=True)
        p.write(chunk)


def width(text: str) -> int:
    """Returns the width in columns of a terminal."""
    if text.isascii() and text.isprintable():
        return len(text)
    shown = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf", "Cc", "Cs"))
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in shown)


async def _count(p: Process, path: str, wanted: str) -> list[int]:
    counts = dict.fromkeys("lwmcL", 0)
    is_plain = not wanted.strip("lc")
    async for block in p.chunks(path) if is_plain else p.blocks(path):
        counts["l"] += block.count(b"\n")
        counts["c"] += len(block)
        if is_plain:
            continue
        text = p.text(block)
        counts["w"] += len(_WORD.findall(_UNPRINTABLE.sub("", text)))
        counts["m"] += len(block.decode(errors="ignore"))
        if "L" in wanted:
            lines = re.split("[\n\r\f]", text)
            counts["L"] = max(counts["L"], *(width(line.expandtabs()) for line in lines))
    return [counts[name] for name in wanted]


def _wc_width(p: Process, columns: int) -> int:
    """GNU makes room for the total size, or for 7 digits where it cannot know that."""
    if columns == 1 and len(p.inputs) == 1:
        return 1
    total, least = 0, 1
    for path in p.inputs:
        if path == "-" or path.startswith("/dev/"):
            least = 7
        elif found := p.files.try_stat(path):
            total, least = (total + found.size, least) if found.is_file else (total, 7)
    return max(least, len(str(total)))


@command("wc", "l|lines w|words m|chars c|bytes L|max-line-length")
async def wc(p: Process) -> None:
    wanted = "".join(name for name in "lwmcL" if name in p.args) or "lwc"
    if not p.args.operands and "__stdin_is_file" in p.context.env:
        *counts, total = await _count(p, "-", wanted + "c")
        p.print(" ".join(f"{n:{len(str(total)) if len(wanted) > 1 else 1}}" for n in counts))
        return
    room, totals = _wc_width(p, len(wanted)), [0] * len(wanted)
    for path in p.inputs:
        counts = [0] * len(wanted)
        try:
            counts = await _count(p, path, wanted)
        except Failure as failure:
            p.fail(failure)
            if getattr(failure, "code", "") != "EISDIR":
                continue
        if "\n" in path:
            raise Unsupported("`wc` on a name with a line end")
        p.print(" ".join([*(f"{n:{room}}" for n in counts), *([path] if p.args.operands else [])]))
        pairs = zip(wanted, totals, counts, strict=True)
        totals = [max(a, b) if name == "L" else a + b for name, a, b in pairs]
    if len(p.inputs) > 1:
        p.print(" ".join(f"{n:{room}}" for n in totals) + " total")


@command("tac")
async def tac(p: Process) -> None:
    for path in p.inputs:
        with p.continue_on_error():
            *lines, rest = (await p.read(path)).split(b"\n")
            p.write(rest)
            p.write_lines(lines[::-1])


@command("rev")
async def rev(p: Process) -> None:
    async for block in p.input_blocks():
        if codec.has_invalid(text := p.text(block)):
            raise Unsupported("`rev` on text that is not UTF-8")
        p.print("\n".join(line[::-1] for line in text.split("\n")), end="")


@command(
    "split",
    "l|lines= b|bytes= d a|suffix-length= additional-suffix=",
    lambda args: args.operands[:1] or ["-"],
)
async def split(p: Process) -> None:
    source, prefix = (*p.args.operands, *("-", "x")[len(p.args.operands) :])[:2]
    data, count = await p.read(source), p.args.number(p.args.last_of("l", "b"), 1000, least=1)
    if "b" in p.args:
        pieces = [data[at : at + count] for at in range(0, len(data), count)]
    else:
        lines = with_ends(data)
        pieces = [b"".join(lines[at : at + count]) for at in range(0, len(lines), count)]
    letters = string.digits if "d" in p.args else string.ascii_lowercase
    length, first_letters = p.args.number("a", 2), len(letters) - ("a" not in p.args)
    if length > 8 or len(pieces) > first_letters * len(letters) ** (length - 1):
        raise Unsupported("`split` into more pieces than its suffix can name")
    for piece, suffix in zip(pieces, itertools.product(letters, repeat=length), strict=False):
        p.save(prefix + "".join(suffix) + p.args.get("additional-suffix"), piece)
