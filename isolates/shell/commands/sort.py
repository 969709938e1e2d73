"""sort, in byte order, which is that of the C.UTF-8 locale."""

import itertools
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

from isolates.shell import codec
from isolates.shell.errors import Failure, Unsupported
from isolates.shell.process import Process
from isolates.shell.usage import Args, command

_FLAGS = "bdfghnrV"
_POSITION = rf"([1-9][0-9]{{0,5}})(?:\.([1-9][0-9]{{0,5}}))?([{_FLAGS}]*)"
_KEY = re.compile(f"{_POSITION}(?:,{_POSITION})?")
_NUMBER = re.compile(rb"[ \t]*(-?(?:[0-9]+\.?[0-9]*|\.[0-9]+))([kKMGTPEZY]?)")
_FLOAT = re.compile(rb"\s*([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)")
_FIELD = re.compile(rb"[ \t]*[^ \t]*")
_SUFFIX = re.compile(rb"(?<=.)(?:\.[A-Za-z~][A-Za-z0-9~]*)*\Z", re.S)


class _Key(NamedTuple):
    value: Callable[[bytes], Any]
    is_reversed: bool


def _numeric(text: bytes) -> int | Decimal:
    found = _NUMBER.match(text)
    return 0 if not found else Decimal(found[1].decode()) if b"." in found[1] else int(found[1])


def _human(text: bytes) -> Any:
    number, found = _numeric(text), _NUMBER.match(text)
    rank = b" KMGTPEZY".index(found[2].upper() or b" ") if found and number else 0
    return -rank if number < 0 else rank, number


def _general(text: bytes) -> Any:
    if re.match(rb"\s*[-+]?(0x|inf|nan)", text, re.I):
        raise Unsupported("`sort -g` on hexadecimal or infinite numbers")
    return (1, float(found[1])) if (found := _FLOAT.match(text)) else (0, 0)


def _debian_order(text: bytes) -> list[Any]:
    """Letters come before other characters, and ~ before the end."""

    def weight(byte: int) -> int:
        return -1 if byte == 126 else byte if bytes([byte]).isalpha() else byte + 256

    runs = re.findall(rb"([^0-9]*)([0-9]*)", text)
    return [([*map(weight, letters), 0], int(digits or 0)) for letters, digits in runs]


def _version(text: bytes) -> Any:
    rank = {b"": 0, b".": 1, b"..": 2}.get(text, 3 if text.startswith(b".") else 4)
    return rank, _debian_order(_SUFFIX.sub(b"", text, count=1)), _debian_order(text)


_ORDERS = {"n": _numeric, "h": _human, "g": _general, "V": _version}


def _comparable(flags: str) -> Callable[[bytes], Any]:
    orders = [order for flag, order in _ORDERS.items() if flag in flags]
    if len(orders) + ("d" in flags) > 1:
        raise Failure("these orderings do not go together")
    order = orders[0] if orders else bytes
    if "d" in flags:
        order = lambda text: re.sub(rb"[^A-Za-z0-9 \t]+", b"", text)  # noqa: E731
    return (lambda text: order(text.upper())) if "f" in flags else order


def _key(args: Args, spelling: str, shared: str) -> _Key:
    if not (found := _KEY.fullmatch(spelling)):
        raise args.lacks(f"-k {spelling}")
    first, first_at, first_flags, last, last_at, last_flags = found.groups("")
    if not first_flags + last_flags:
        first_flags = last_flags = shared
    delimiter, order = codec.raw(args.get("t")), _comparable(first_flags + last_flags)

    def field(line: bytes, number: int, skips_blanks: bool) -> tuple[int, int]:
        start, end = 0, -len(delimiter)
        for _ in range(min(number, len(line) + 2)):
            start = min(end + len(delimiter), len(line))
            end = line.find(delimiter, start) if delimiter else _FIELD.match(line, start).end()  # type: ignore[union-attr]
            end = len(line) if end < 0 else end
        return len(line) - len(line[start:].lstrip(b" \t")) if skips_blanks else start, end

    def value(line: bytes) -> Any:
        start = field(line, int(first), "b" in first_flags)[0] + int(first_at or 1) - 1
        if not last:
            return order(line[start:])
        begin, end = field(line, int(last), "b" in last_flags)
        return order(line[start : begin + int(last_at) if last_at else end])

    return _Key(value, "r" in first_flags + last_flags)


def _keys(args: Args) -> list[_Key]:
    if "t" in args and len(codec.raw(args.get("t"))) != 1:
        raise args.lacks(f"-t {args.get('t')}")
    shared = "".join(flag for flag in _FLAGS if flag in args)
    if args.has("k", "b"):
        return [_key(args, spelling, shared) for spelling in args.all("k") or ["1"]]
    return [_Key(_comparable(shared), "r" in args)]


@command(
    "sort",
    "b d f|ignore-case g|general-numeric-sort h|human-numeric-sort n|numeric-sort r|reverse "
    "V|version-sort k|key= t|field-separator= u|unique s|stable z|zero-terminated o|output= c",
    error_status=2,
)
async def sort(p: Process) -> int:
    args, keys, end = p.args, _keys(p.args), b"\0" if "z" in p.args else b"\n"
    given = [line for path in p.inputs for line in await p.lines(path, end)]
    # The sorts are stable and run from the least significant key up. The whole line breaks ties.
    lines = list(given) if args.has("s", "u") else sorted(given, reverse="r" in args)
    for key in reversed(keys):
        lines.sort(key=key.value, reverse=key.is_reversed)
    if "u" in args:
        groups = itertools.groupby(lines, lambda line: [key.value(line) for key in keys])
        lines = [next(same) for _, same in groups]
    if "c" in args:
        if lines != given:
            raise Failure(f"{p.inputs[0]}: disorder", 1)
    else:
        p.save(args.get("o", "/dev/stdout"), end.join(lines) + end if lines else b"")
    return 0
