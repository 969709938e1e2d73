"""bashkit's own awk, with its known faults guarded against."""

import re
from dataclasses import replace

from isolates.shell.errors import Failure, Unsupported
from isolates.shell.process import STDIN, Process
from isolates.shell.usage import Args, command

_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"')
_REGEX = re.compile(r"(?:^|(?<=[~(,!&|{};\n]))[ \t]{0,9}/(?:[^/\\\n]|\\.)+/")
_LITERAL = re.compile(f"{_STRING.pattern}|({_REGEX.pattern})")
_NOT_GROUPING = re.compile(r"\\.|\[\^?\]?[^]]*\]")
_MISREAD = re.compile(r"\bARGIND\b|\bin +\w+\[")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_SETS_SEPARATOR = re.compile(r"\bFS\s*=[^=]")
# It takes a missing field for 0, where awk compares the empty text.
_FIELD_AGAINST_ZERO = re.compile(
    rf"{_STRING.pattern}|{_REGEX.pattern}|(?<![$+-])\$([1-9][0-9]*)(?=\s*(?:[=!>]=|[<>])\s*(?:0|-))"
)
_GIVES_UP = re.compile(rb"awk: [^\n]*(?:limit|exceeded|syntax error)[^\n]*")


def _outside_begin(code: str) -> str:
    kept, depth, is_begin = [], 0, False
    for token in re.split(r"([{}]|\bBEGIN\b)", code):
        depth += (token == "{") - (token == "}")
        is_begin |= token == "BEGIN"
        kept += [] if is_begin else [token]
        is_begin &= not (token == "}" and not depth)
    return "".join(kept)


def _inputs(args: Args) -> list[str]:
    if "f" not in args and not args.operands:
        raise Failure("a program is needed", 2)
    program, words = ("", args.operands) if "f" in args else (args.operands[0], args.operands[1:])
    code = _REGEX.sub(" ", _STRING.sub('""', program[:20_000]))
    files = [word for word in words if not _ASSIGNMENT.match(word)]
    main = _outside_begin(code)
    takes_input = main.strip() or "getline" in code or "f" in args
    reads = [*args.all("f"), *(files or (["-"] if takes_input else []))]
    for literal in filter(None, _LITERAL.findall(program[:20_000])):
        if re.search(r"\\[x0-7]", literal.replace("\\\\", "")):
            raise args.lacks("with a numeric escape in a pattern")
        if len(re.findall(r"[()]", bare := _NOT_GROUPING.sub("", literal))) != 2 * bare.count("("):
            raise args.lacks("with a pattern whose parentheses do not match")
    if found := _MISREAD.search(code) or (
        "sub" in code and re.search(r'"[^"]{0,99}\\{4}', program)
    ):
        raise args.lacks(f"with {found[0]}")
    if args.get("F") == "t":
        raise args.lacks("-Ft")
    if _SETS_SEPARATOR.search(main):
        raise args.lacks("that sets FS outside BEGIN")  # It would split the current line anew.
    if any(re.search(r"\\[^nt\\]", value.replace("\\\\", "")) for value in args.all("v")):
        raise args.lacks("-v with this escape")
    return reads


@command("awk gawk", "F= v= f=", _inputs, in_order=True)
async def awk(p: Process) -> int:
    reads = _inputs(p.args)
    for path in reads:
        if path not in STDIN and not path.startswith("/dev/fd/"):
            p.files.look(path)  # Refuses what lies outside.
    options = [word for name, value in p.args.given for word in (f"-{name}", value)]
    operands = ["-" if word in STDIN else word for word in p.args.operands]
    reads_stdin = bool({*STDIN} & {*reads}) or "/dev/stdin" in "".join(operands[:1])
    if "f" not in p.args:
        operands[0] = _FIELD_AGAINST_ZERO.sub(_guarded, operands[0])

    async def write(stream: int, data: bytes) -> None:
        if stream == 2 and (found := _GIVES_UP.search(data)):
            raise Unsupported(f"a way to run this program ({found[0].decode(errors='replace')})")
        await p.context.write(stream, data)

    context = replace(p.context, write=write, is_merged=False)
    return await p.shell.run_builtin(context, ["awk", *options, "--", *operands], reads_stdin)


def _guarded(found: re.Match[str]) -> str:
    return f'(NF < {found[1]} ? "" : {found[0]})' if found[1] else found[0]
