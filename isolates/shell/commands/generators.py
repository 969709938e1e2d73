"""Commands that make their own output: seq, yes, shuf and date."""

import random
import re
import time
from decimal import Decimal

from isolates.shell import codec, rounding, times
from isolates.shell.errors import Failure
from isolates.shell.process import BLOCK_BYTES, Process
from isolates.shell.usage import OPERAND, Args, command, named_files, no_input

_NUMBER = re.compile(r"-?(?:[0-9]{1,18}(?:\.[0-9]{1,9})?|\.[0-9]{1,9})")
_FORMAT = re.compile(r"(?:[^%]|%%)*%[-+0 ]*[0-9]{0,3}(?:\.[0-9]{1,2})?[efg](?:[^%]|%%)*")
_BATCH = 8192
_ISO = {"": "%F", "date": "%F", "minutes": "%FT%H:%M%:z", "seconds": "%FT%T%:z"}


@command("seq", "s|separator= w|equal-width f|format=", no_input, digits=OPERAND, in_order=True)
async def seq(p: Process) -> None:
    args, words = p.args, p.args.operands
    if not 1 <= len(words) <= 3 or "" in words:
        raise Failure("expected one to three numbers")
    if not all(map(_NUMBER.fullmatch, words)) or not _FORMAT.fullmatch(args.get("f", "%g")):
        raise args.lacks(" ".join(words))
    first, last = Decimal(words[0] if words[1:] else 1), Decimal(words[-1])
    if not (step := Decimal(words[1] if words[2:] else 1)):
        raise Failure("the increment may not be zero")
    places = max(-int(number.as_tuple().exponent) for number in (first, step))
    width = max(len(f"{end:.{places}f}") for end in (first, last)) if "w" in args else 0
    count = int((last - first) // step) + 1 if (last - first) * step >= 0 else 0
    separator = args.get("s", "\n")
    for start in range(0, count, _BATCH):
        indexes = range(start, min(start + _BATCH, count))
        if "f" in args:
            for index in indexes:
                rounding.check(args.get("f"), first + step * index)
            texts = [args.get("f") % float(first + step * index) for index in indexes]
        elif places:
            texts = [f"{first + step * index:.{places}f}".zfill(width) for index in indexes]
        else:
            base, stride = int(first), int(step)
            texts = [str(base + stride * index).zfill(width) for index in indexes]
        p.print(separator.join(texts), end=separator if indexes[-1] < count - 1 else "\n")
        await p.drain()


@command("yes", "", no_input)
async def yes(p: Process) -> None:
    line = codec.raw(" ".join(p.args.operands or ["y"]) + "\n")
    while True:
        p.write(line * (BLOCK_BYTES // 8 // len(line) + 1))
        await p.drain()


def _shuf_inputs(args: Args) -> list[str]:
    return [] if args.has("i", "e") else named_files(args)


@command("shuf", "n|head-count= i|input-range= e|echo", _shuf_inputs)
async def shuf(p: Process) -> None:
    if _shuf_inputs(p.args):
        lines = await p.lines(p.inputs[0])
    elif "i" in p.args:
        if not re.fullmatch("[0-9]{1,6}-[0-9]{1,6}", p.args.get("i")):
            raise p.args.lacks(f"-i {p.args.get('i')}")
        low, high = map(int, p.args.get("i").split("-"))
        lines = [b"%d" % number for number in range(low, high + 1)]
    else:
        lines = [codec.raw(word) for word in p.args.operands]
    count = min(p.args.number("n", len(lines)), len(lines))
    p.write_lines(random.SystemRandom().sample(lines, count))


@command("date", "u|utc d|date= r|reference= I|iso-8601? R|rfc-email", no_input)
async def date(p: Process) -> None:
    if "u" not in p.args:
        p.require_utc()
    if "r" in p.args:
        moment = p.files.stat(p.args.get("r")).mtime_ns
    else:
        moment = times.parse(p.args.get("d")) if "d" in p.args else time.time_ns()
    templates = [word[1:] if word.startswith("+") else None for word in p.args.operands]
    templates += [_ISO.get(precision) for precision in p.args.all("I")]
    templates += ["%a, %d %b %Y %T %z" for _ in p.args.all("R")]
    if len(templates) > 1 or None in templates:
        raise p.args.lacks("with these arguments")
    p.print(times.show(moment, (templates[0] or "") if templates else "%a %b %e %T %Z %Y"))
