"""bashkit's own awk, expr and numfmt, with their options checked first."""

import re

from isolates.shell.errors import Failure
from isolates.shell.nodes import UNKNOWN
from isolates.shell.process import STDIN, Process
from isolates.shell.usage import Args, Needs, command

_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"')
_REGEX = re.compile(r"(?<![\w)\]$])\s*/(?:[^/\\\n]|\\.)+/")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_ONLY_BEGIN = re.compile(r"\s*BEGIN\s*\{\}\s*")


def _is_only_begin(code: str) -> bool:
    while (flatter := re.sub(r"(?<=\{)((?:[^{}])*)\{[^{}]*\}", r"\1", code)) != code:
        code = flatter
    return bool(_ONLY_BEGIN.fullmatch(re.sub(r"\{[^{}]*\}", "{}", code))) and "getline" not in code


def _vet_awk(args: Args) -> Needs:
    if "f" not in args and not args.operands:
        raise Failure("a program is needed", 2)
    program, words = ("", args.operands) if "f" in args else (args.operands[0], args.operands[1:])
    code = _REGEX.sub(" ", _STRING.sub('""', program[:20_000]))
    files = [word for word in words if not _ASSIGNMENT.match(word)]
    reads = [*args.all("f"), *(files or ([] if _is_only_begin(code) else ["-"]))]
    named = re.findall(r'[<>]\s*\(?\s*"(/[^"]*|\.\.[^"]*)"', program)
    doubt = ""
    if "f" in args or not program.strip(UNKNOWN) or len(program) > 20_000:
        doubt = "its program is not known beforehand"
    elif re.search(r"\bsystem\b|(?<!\|)\|(?!\|)|\bENVIRON\b|\bPROCINFO\b|@|\bfunc", code):
        doubt = "its program runs commands, reads the environment or defines functions"
    return Needs(reads=reads, paths=named, doubt=doubt)


@command("awk gawk", "F= v= f=", vet=_vet_awk, in_order=True)
async def awk(p: Process) -> int:
    reads = _vet_awk(p.args).reads
    for path in reads:
        if path not in STDIN and not path.startswith("/dev/fd/"):
            p.files.look(path)  # Refuses what lies outside.
    options = [word for name, value in p.args.given for word in (f"-{name}", value)]
    operands = ["-" if word in STDIN else word for word in p.args.operands]
    reads_stdin = bool({*STDIN} & {*reads}) or "/dev/stdin" in "".join(operands[:1])
    return await p.shell.run_builtin(p.context, ["awk", *options, "--", *operands], reads_stdin)


def _vet_expr(args: Args) -> Needs:
    if any(re.search("[0-9]{16}", word) or not word.isascii() for word in args.operands):
        raise args.lacks("on huge numbers, or text that is not ASCII")
    return Needs()


@command("expr", None, vet=_vet_expr)
async def expr(p: Process) -> int:
    _vet_expr(p.args)
    return await p.shell.run_builtin(p.context, ["expr", *p.args.operands], False)


@command("numfmt", "to= from=", vet=lambda args: Needs(reads=[] if args.operands else ["-"]))
async def numfmt(p: Process) -> int:
    argv = ["numfmt", *(f"--{name}={value}" for name, value in p.args.given), *p.args.operands]
    return await p.shell.run_builtin(p.context, argv, not p.args.operands)
