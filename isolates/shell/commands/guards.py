"""The commands that `guards` and `attempt` put into a script."""

import re
from contextlib import suppress

import regex

from isolates.shell import patterns, rounding
from isolates.shell.errors import Failure, FileError, Unsupported
from isolates.shell.process import Process
from isolates.shell.usage import command, no_input


@command("__refuse", None, no_input)
async def refuse(p: Process) -> None:
    raise Unsupported(p.args.operands[0])


@command("__rounding", None, no_input)
async def check_rounding(p: Process) -> None:
    rounding.check_printf(p.args.operands)


@command("__longest", None, no_input)
async def longest(p: Process) -> None:
    text, *pieces = p.args.operands
    source = "".join(
        re.sub(r"[][\\.*+?^$(){}|]", r"\\\g<0>", piece) if kind == "text" else piece
        for kind, piece in zip(pieces[::2], pieces[1::2], strict=True)
    )
    try:
        translated = patterns.translate(source, extended=True, by_line=False)
    except Failure:
        return  # The test itself fails on it.
    first, best = (regex.search(translated, text, flags) for flags in (0, regex.POSIX))
    if first and best and first.regs != best.regs:
        raise Unsupported("=~ where a later choice of the pattern gives a longer match")


@command("__apart", None, no_input)
async def apart(p: Process) -> None:
    """What a pipeline sees of a file that it also writes depends on timing. The first word is
    the number of outputs, which come next. Any other word may name an input."""
    count, paths = int(p.args.operands[0]), p.args.operands[1:]
    outputs: list[str] = []
    for index, path in enumerate(paths):
        # A word that is no path, such as a pattern, may lead anywhere.
        with suppress(FileError, *[Unsupported] * (index >= count)):
            real = p.files.call("realpath", path)
            if any(f"{output}/".startswith(f"{real.rstrip('/')}/") for output in outputs):
                break
            if index < count and (found := p.files.try_stat(real)) and found.links > 1:
                break
            outputs += [real] * (index < count)
    else:
        return
    raise Unsupported("the timing of a pipeline that may read what it writes")
