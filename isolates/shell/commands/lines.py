"""Commands that work on whole lines: uniq, comm, nl, fold and expand."""

import itertools
import re

from isolates.shell import codec
from isolates.shell.errors import Failure, Unsupported
from isolates.shell.process import Process
from isolates.shell.usage import command, two_files


@command(
    "uniq",
    "c|count d|repeated D u|unique i|ignore-case f|skip-fields= s|skip-chars= w|check-chars=",
    lambda args: args.operands[:1] or ["-"],
)
async def uniq(p: Process) -> None:
    args = p.args
    fields = re.compile(rb"(?:[ \t]*[^ \t]*){0,%d}" % min(args.number("f"), 9999))
    skip, most = args.number("s"), args.number("w", 1 << 62)
    if len(args.operands) > 2 or (args.has("D") and args.has("c", "u")):
        raise Failure("these arguments do not go together")

    def key(line: bytes) -> bytes:
        line = fields.sub(b"", line, count=1)[skip:][:most]
        return line.lower() if "i" in args else line

    kept = []
    lines = await p.lines(p.inputs[0])
    once, many, counts, every = not args.has("d", "D"), "u" not in args, "c" in args, "D" in args
    for _, same in itertools.groupby(lines, key if args.has("f", "s", "w", "i") else None):
        group = list(same)
        if many if group[1:] else once:
            kept += group if every else [b"%7d %b" % (len(group), group[0]) if counts else group[0]]
    target = args.operands[1] if args.operands[1:] not in ([], ["-"]) else "/dev/stdout"
    p.save(target, b"".join(line + b"\n" for line in kept))


@command("comm", "1 2 3")
async def comm(p: Process) -> None:
    left, right = [await p.lines(path) for path in two_files(p.args)]
    shown = [column for column in "123" if column not in p.args]
    i = j = 0
    has_unpaired = is_disordered = False
    while i < len(left) or j < len(right):
        in_left = i < len(left) and (j == len(right) or left[i] <= right[j])
        in_right = j < len(right) and (i == len(left) or right[j] <= left[i])
        column = str(in_left + 2 * in_right)
        if column in shown:
            p.write(b"\t" * shown.index(column) + (left[i] if in_left else right[j]) + b"\n")
        i, j = i + in_left, j + in_right
        # GNU minds the order only once it has seen a line that one file lacks.
        has_unpaired |= column != "3"
        for lines, at, has_moved in ((left, i, in_left), (right, j, in_right)):
            at = min(at, len(lines) - 1)
            is_disordered |= has_unpaired and has_moved and at > 0 and lines[at - 1] > lines[at]
    if is_disordered:
        raise Failure("input is not in sorted order")


@command("nl", "b|body-numbering= n|number-format= w|number-width= s= v= i=")
async def nl(p: Process) -> None:
    args = p.args
    if args.get("b", "t") not in ("a", "t") or args.get("n", "rn") not in ("ln", "rn", "rz"):
        raise args.lacks("with this style")
    width, separator = args.number("w", 6, least=1), codec.raw(args.get("s", "\t"))
    template = {"ln": b"%-*d", "rn": b"%*d", "rz": b"%0*d"}[args.get("n", "rn")]
    numbers = itertools.count(args.number("v", 1), args.number("i", 1))
    counts_all = args.get("b") == "a"
    async for block in p.input_blocks():
        lines = block.removesuffix(b"\n").split(b"\n")
        if {b"\\:" * depth for depth in (1, 2, 3)}.intersection(lines):
            raise Unsupported("the page sections of `nl`")
        p.write_lines(
            [
                template % (width, next(numbers)) + separator + line
                if line or counts_all
                else b" " * (width + len(separator))
                for line in lines
            ]
        )


def _folded(line: bytes, width: int, at_spaces: bool) -> bytes:
    done, current, column, todo = [], bytearray(), 0, bytearray(line[::-1])
    while todo:
        byte = todo.pop()
        after = {9: column + 8 - column % 8, 8: max(column - 1, 0), 13: 0}.get(byte, column + 1)
        if after <= width or not current:
            current.append(byte)
            column = after
            continue
        cut = max(current.rfind(b" "), current.rfind(b"\t")) + 1 if at_spaces else 0
        done.append(bytes(current[: cut or None]))
        todo += bytes([byte]) + (current[cut:][::-1] if cut else b"")
        current, column = bytearray(), 0
    return b"\n".join([*done, bytes(current)])


@command("fold", "w|width= s|spaces", digits="w")
async def fold(p: Process) -> None:
    width = p.args.number("w", 80, least=1)
    async for block in p.input_blocks():
        p.write(b"\n".join(_folded(x, width, "s" in p.args) for x in block.split(b"\n")))


@command("expand", "t|tabs=", digits="t")
async def expand(p: Process) -> None:
    stop = p.args.number("t", 8, least=1)
    async for block in p.input_blocks():
        if re.search(rb"\x08|\r[^\n]", block):
            raise Unsupported("`expand` on text that moves the cursor")
        p.write(block.expandtabs(stop))
