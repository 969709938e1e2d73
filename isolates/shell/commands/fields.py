"""Commands that work on the fields of lines: cut, paste, join and column."""

import itertools
import re

from isolates.shell import codec, escapes
from isolates.shell.commands.streams import width
from isolates.shell.errors import Failure, Unsupported
from isolates.shell.process import Process
from isolates.shell.usage import Args, command, two_files

_END = 1 << 62


def _ranges(args: Args) -> list[slice]:
    """Returns the ranges in order, with overlaps merged."""
    lists = [value for name, value in args.given if name in ("f", "c", "b")]
    if len(lists) != 1:
        raise Failure("give one list of bytes, characters or fields")
    spans = []
    for item in re.split("[, ]", lists[0]):
        found = re.fullmatch(r"([0-9]{0,9})(-?)([0-9]{0,9})", item)
        if not found or not item.strip("-"):
            raise Failure(f"invalid list: {item}")
        low = int(found[1] or 1)
        high = int(found[3] or _END) if found[2] else low
        if not 1 <= low <= high:
            raise Failure(f"invalid range: {item}")
        spans.append((low - 1, high))
    merged: list[slice] = []
    for low, high in sorted(spans):
        if merged and low < merged[-1].stop:
            low, high = merged[-1].start, max(high, merged.pop().stop)
        merged.append(slice(low, high))
    if "complement" not in args:
        return merged
    edges = [0, *(edge for span in merged for edge in (span.start, span.stop)), _END]
    return [slice(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]


@command(
    "cut",
    "f|fields= c|characters= b|bytes= d|delimiter= s|only-delimited complement output-delimiter=",
)
async def cut(p: Process) -> None:
    spans, delimiter = _ranges(p.args), codec.raw(p.args.get("d", "\t")) or b"\0"
    by_field = "f" in p.args
    if len(delimiter) != 1 or (not by_field and p.args.has("d", "s")):
        raise Failure("the delimiter must be a single byte, and goes only with fields")
    if delimiter == b"\n":
        raise p.args.lacks("-d with a line end")
    joiner = codec.raw(p.args.get("output-delimiter")) or (delimiter if by_field else b"")

    def pick(line: bytes) -> bytes:
        if not by_field:
            return joiner.join(filter(None, (line[span] for span in spans)))
        fields = line.split(delimiter)
        return joiner.join([f for span in spans for f in fields[span]]) if fields[1:] else line

    async for block in p.input_blocks():
        lines = block.removesuffix(b"\n").split(b"\n")
        kept = [line for line in lines if delimiter in line] if "s" in p.args else lines
        p.write_lines([pick(line) for line in kept])


@command("paste", "s|serial d|delimiters=")
async def paste(p: Process) -> None:
    letters = re.findall(rb"\\.|.", codec.raw(p.args.get("d", "\t")), re.S) or [b""]
    joiners = [codec.raw(escapes.expand(codec.text(joiner))).strip(b"\0") for joiner in letters]

    def joined(cells: list[bytes]) -> bytes:
        pairs = zip(itertools.cycle(joiners), cells[1:])
        return b"".join([*cells[:1], *itertools.chain.from_iterable(pairs)])

    if "s" in p.args:
        for path in p.inputs:
            with p.continue_on_error():
                p.write_lines([joined(await p.lines(path))])
        return
    shared = iter(await p.lines("-") if "-" in p.inputs else [])
    columns = [shared if path == "-" else iter(await p.lines(path)) for path in p.inputs]
    while (row := [next(column, None) for column in columns]).count(None) < len(row):
        p.write(joined([cell or b"" for cell in row]) + b"\n")


@command("join", "t= 1= 2= a= v=")
async def join(p: Process) -> None:
    args, delimiter = p.args, codec.raw(p.args.get("t"))
    if len(delimiter) != ("t" in args) or {*args.all("a"), *args.all("v")} - {"1", "2"}:
        raise args.lacks("with these values")

    def parts(line: bytes, side: str) -> tuple[bytes, list[bytes]]:
        fields = line.split(delimiter) if delimiter else re.split(rb"[ \t]+", line.lstrip(b" \t"))
        index = args.number(side, 1, least=1) - 1
        return b"".join(fields[index : index + 1]), fields[:index] + fields[index + 1 :]

    groups: dict[bytes, dict[str, list[list[bytes]]]] = {}
    for side, lines in zip("12", [await p.lines(path) for path in two_files(args)], strict=True):
        if any(a > b for a, b in itertools.pairwise(parts(line, side)[0] for line in lines)):
            raise Unsupported("`join` on input that is not sorted")
        for key, rest in (parts(line, side) for line in lines):
            groups.setdefault(key, {}).setdefault(side, []).append(rest)
    for key, sides in sorted(groups.items()):
        is_shown = (
            "v" not in args if len(sides) == 2 else min(sides) in args.all("a") + args.all("v")
        )
        for rests in itertools.product(*sides.values()) if is_shown else ():
            p.write((delimiter or b" ").join([key, *itertools.chain(*rests)]) + b"\n")


@command("column", "t|table s|separator= o|output-separator=")
async def column(p: Process) -> None:
    if "t" not in p.args:
        raise p.args.lacks("without -t")
    text = "\n".join([p.text(await p.read(path)) for path in p.inputs])
    if not text.replace("\n", "").replace("\t", "").isprintable():
        raise Unsupported("`column` on text with control characters")
    separators = re.compile(f"[{re.escape(p.args.get('s'))}]") if p.args.get("s") else None
    lines = [line for line in text.split("\n") if line.strip()]
    rows = [separators.split(line) if separators else line.split() for line in lines]
    widths = [max(map(width, cells)) for cells in itertools.zip_longest(*rows, fillvalue="")]
    for row in rows:
        *cells, last = row + [""] * (len(widths) - len(row))
        padded = [
            cell + " " * (room - width(cell)) for cell, room in zip(cells, widths, strict=False)
        ]
        p.print(p.args.get("o", "  ").join([*padded, last]))
