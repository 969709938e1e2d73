"""bashkit's own awk, with its known faults guarded against."""

from dataclasses import replace

import regex

from isolates.shell import codec
from isolates.shell.errors import Failure, Unsupported
from isolates.shell.process import STDIN, Process
from isolates.shell.usage import Args, command

_STRING = regex.compile(r'"(?:[^"\\\n]|\\.)*"')
_REGEX = regex.compile(r"(?:^|(?<=[~(,!&|{};\n]))[ \t]{0,9}/(?:[^/\\\n]|\\.)+/")
_LITERAL = regex.compile(f"{_STRING.pattern}|({_REGEX.pattern})")
_NOT_GROUPING = regex.compile(r"\\.|\[\^?\]?[^]]*\]")
_MISREAD = regex.compile(r"\bARGIND\b|\bin +\w+\[")
_ASSIGNMENT = regex.compile(r"[A-Za-z_]\w*=")
_SETS_SEPARATOR = regex.compile(r"\bFS\s*=[^=]")
_FIELD = regex.compile(
    r"(\$|\+\+ *|-- *|getline *)?\$([1-9][0-9]*+|(?!NF\b)[A-Za-z_]\w*+(?![\[(])"
    r"|\((?:[\w *]|[-+](?![-+]))++\))"
    r"(?! *(?:[-+*/%^]?=(?!=)|\+\+|--))"
)
_ARGUMENT = r"""(?P<argument>(?:[^,()\[\]]++|(?P<nest>[(\[](?:[^()\[\]]++|(?&nest))*+[)\]]))++)"""
_CHANGED_FIELD = regex.compile(rf"\bg?sub *\({_ARGUMENT},(?&argument), *(?P<field>\$)")
_PATTERN = regex.compile(
    rf"\b(?:(?:g?sub|gensub) *\(|match *\((?&argument),"
    rf"|(?P<split>split) *\((?:(?&argument),){{2}}) *+(?!/)(?P<pattern>{_ARGUMENT})"
    r'|~ *+(?P<pattern>(?: *+(?:"_*"|(?!in\b)[\w$]++|(?&nest)))++)'
)
# bashkit takes a computed pattern that is not valid for plain text, where gawk stops.
_CHECK_PATTERN = r"""
function __pattern(p, shortest,  q) {
    if (length(p) < shortest) return p
    q = p; gsub(/\\./, "", q); gsub(/\[\^?\]?[^]]*\]/, "", q)
    if (q ~ /[[\\]/ || gsub(/\(/, "", q) > gsub(/\)/, "", q)) {
        print "awk: syntax error in a computed pattern" > "/dev/stderr"; exit 2
    }
    return p
}"""
_PIPED = regex.compile(r"\bprintf?\b[^;{}\n|]*(\|(?!\|))?")
_GIVES_UP = regex.compile(rb"awk: [^\n]*(?:limit|exceeded|syntax error)[^\n]*")


def _outside_begin(code: str) -> str:
    kept, depth, is_begin = [], 0, False
    for token in regex.split(r"([{}]|\bBEGIN\b)", code):
        depth += (token == "{") - (token == "}")
        is_begin |= token == "BEGIN"
        kept += [] if is_begin else [token]
        is_begin &= not (token == "}" and not depth)
    return "".join(kept)


def _masked(program: str) -> str:
    """Blanks out the insides of strings and patterns, and keeps the length."""

    def blank(found: regex.Match[str]) -> str:
        start = len(found[0]) - len(found[0].lstrip(" \t")) + 1
        return found[0][:start] + "_" * (len(found[0]) - start - 1) + found[0][-1]

    return _LITERAL.sub(blank, program)


def _reads(program: str, words: list[str]) -> list[str]:
    code = _masked(program)
    files = [word for word in words if not _ASSIGNMENT.match(word)]
    return files or (["-"] if _outside_begin(code).strip() or "getline" in code else [])


def _inputs(args: Args) -> list[str]:
    if "f" in args:
        return args.all("f") + _reads("{}", args.operands)
    return _reads("".join(args.operands[:1]), args.operands[1:])


def _check(args: Args, program: str, reads_stdin: bool) -> None:
    code = _masked(program)
    main = _outside_begin(code)
    for literal in filter(None, _LITERAL.findall(program)):
        if regex.search(r"\\[x0-7]", literal.replace("\\\\", "")):
            raise args.lacks("with a numeric escape in a pattern")
        bare = _NOT_GROUPING.sub("", literal)
        if bare.count("(") != bare.count(")"):
            raise args.lacks("with a pattern whose parentheses do not match")
    if found := _MISREAD.search(code) or (
        "sub" in code and regex.search(r'"[^"]{0,99}\\{4}', program)
    ):
        raise args.lacks(f"with {found[0]}")
    if args.get("F") == "t":
        raise args.lacks("-Ft")
    if _SETS_SEPARATOR.search(main):
        raise args.lacks("that sets FS outside BEGIN")  # It would split the current line anew.
    if any(regex.search(r"\\[^nt\\]", value.replace("\\\\", "")) for value in args.all("v")):
        raise args.lacks("-v with this escape")
    if reads_stdin and "FILENAME" in code:
        raise args.lacks("with FILENAME for stdin")
    # gawk lets a pipe's command print first.
    has_pipe = any(_PIPED.findall(code)) and "close" not in code
    if has_pipe and not all(_PIPED.findall(code.partition("END")[2])):
        raise args.lacks("that prints in END while a pipe is open")


def _guarded(program: str) -> str:
    code = _masked(program)
    edits = [
        (at, text)
        for found in _PATTERN.finditer(code, overlapped=True)
        for at, text in zip(
            found.span("pattern"), (" __pattern(", f", {2 if found['split'] else 1})"), strict=True
        )
    ]
    ending = _CHECK_PATTERN * bool(edits)
    # bashkit takes a missing field for 0, where awk compares the empty text.
    changed = {found.start("field") for found in _CHANGED_FIELD.finditer(code)}
    for found in _FIELD.finditer(code) if regex.search("[=!]=|[<>]", code) else ():
        if not found[1] and found.start() not in changed:
            edits += [(found.start(), f' (NF < {found[2]} ? "" : '), (found.end(), ")")]
    # At one place a field closes before its pattern, and opens after it.
    edits.sort(key=lambda edit: (edit[0], edit[1] != ")"))
    cuts = [0, *(at for at, _ in edits)]
    pieces = (program[start:at] + text for start, (at, text) in zip(cuts, edits, strict=False))
    return "".join(pieces) + program[cuts[-1] :] + ending


@command("awk gawk", "F= v= f=", _inputs, in_order=True)
async def awk(p: Process) -> int:
    args = p.args
    if "f" not in args and not args.operands:
        raise Failure("a program is needed", 2)
    try:
        texts = [codec.text(await p.read(path)) for path in args.all("f")]
    except Failure as failure:
        raise Failure(str(failure), 2) from None
    program, *words = ["\n".join(texts)] * bool(texts) + args.operands
    reads = _reads(program, words)
    for path in reads:
        if path not in STDIN and not path.startswith("/dev/fd/"):
            p.files.try_stat(path)  # This refuses a path outside the workspace.
    reads_stdin = bool({*STDIN} & {*reads}) or "/dev/stdin" in program
    _check(args, program, reads_stdin)
    options = [word for name, value in args.given if name != "f" for word in (f"-{name}", value)]
    operands = [_guarded(program), *("-" if word in STDIN else word for word in words)]

    async def write(stream: int, data: bytes) -> None:
        if stream == 2 and (found := _GIVES_UP.search(data)):
            raise Unsupported(f"a way to run this program ({found[0].decode(errors='replace')})")
        await p.context.write(stream, data)

    context = replace(p.context, write=write, is_merged=False)
    return await p.shell.run_builtin(context, ["awk", *options, "--", *operands], reads_stdin)
