"""jq's command line, around libjq."""

import json
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import jq as libjq

from isolates.shell import codec
from isolates.shell.errors import Failure, Unsupported
from isolates.shell.process import Process
from isolates.shell.usage import Args, Options, command

_PAIRS = ("--arg", "--argjson", "--slurpfile", "--rawfile")
_OPTIONS = Options("""
    r|raw-output j|join-output c|compact-output S|sort-keys a|ascii-output M|monochrome-output
    n|null-input s|slurp R|raw-input e|exit-status tab indent=
""")
# These need the jq program itself, or would look for files on the host.
_UNSUPPORTED = re.compile(
    r"(?<![\w.$])(input|input_filename|input_line_number|debug|stderr|halt|halt_error|import|include"
    r"|module|modulemeta|get_search_list|localtime|strflocaltime|leaf_paths)\b(?!\s*:)|\$__"
)
_STRING = re.compile(r'"(?:[^"\\]|\\[^(])*"')
_BAD_INPUT = 4  # jq 1.6, which Debian 12 has, exits with this status.
_DECODER = json.JSONDecoder()
_LONG_NUMBER = re.compile(r"(?<![0-9.])[0-9]{16,}")
_FRACTION = re.compile(r"[0-9][.eE]")
# No file is looked for, and the trims pass other values through, as before jq 1.8.
_PRELUDE = "def modulemeta: error; " + "".join(
    f'def _{name}($x): {name}($x); def {name}($x): if type == "string" then _{name}($x) end; '
    for name in ("ltrimstr", "rtrimstr")
)
_SPACE = re.compile(r"[ \t\r\n]*")


def _parse(raw: Args) -> tuple[Args, list[list[str]]]:
    """Takes out the options that have two values."""
    words, rest, pairs = list(raw.operands), [], []
    while words:
        if words[0] in _PAIRS and len(words) > 2:
            pairs.append(words[:3])
            del words[:3]
        else:
            rest.append(words.pop(0))
    args = _OPTIONS.parse("jq", rest)
    args.operands = args.operands or ["."]
    if found := _UNSUPPORTED.search(_STRING.sub('""', args.operands[0])):
        raise args.lacks(f"with {found[0]}")
    return args, pairs


def _uses_inputs(args: Args) -> bool:
    is_used = bool(re.search(r"(?<![\w.$])inputs\b", _STRING.sub('""', args.operands[0])))
    if is_used and "n" not in args:
        raise args.lacks("with inputs but without -n")
    return is_used


def _files(raw: Args) -> list[str]:
    args, pairs = _parse(raw)
    named = [value for option, _, value in pairs if option.endswith("file")]
    return named + ((args.operands[1:] or ["-"]) if "n" not in args or _uses_inputs(args) else [])


def _documents(text: str) -> Iterator[str]:
    """Yields each JSON text as it was written, so that large numbers stay exact."""
    text, at = text.removeprefix("\ufeff"), 0
    while (at := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        try:
            end = _DECODER.raw_decode(text, at)[1]
            if text[end - 1] not in '"]}' and text[end : end + 1] not in ' \t\r\n"[{':
                raise json.JSONDecodeError("Invalid literal", text, end)
        except json.JSONDecodeError as error:
            where = f"line {error.lineno}, column {error.colno}"
            raise Failure(f"parse error: {error.msg} at {where}", _BAD_INPUT) from None
        document = text[at:end]
        if _FRACTION.search(document):  # jq 1.6 reads 2.50 as 2.5.
            document = json.dumps(json.loads(document, parse_float=_number))
        yield document
        at = end


def _number(spelling: str) -> int | float:
    number = max(-1.7976931348623157e308, min(float(spelling), 1.7976931348623157e308))
    return int(number) if number.is_integer() and abs(number) < 1e17 else number


def _large_integers(text: str) -> set[str]:
    """libjq keeps these exact, where the container's jq makes doubles of them."""
    numbers = _LONG_NUMBER.findall(_STRING.sub("", text)) if _LONG_NUMBER.search(text) else []
    return {number for number in numbers if len(number) > 16 or int(number) > 1 << 53}


def _render(args: Args, text: str) -> str:
    value = json.loads(text, parse_float=_number)
    if isinstance(value, str) and args.has("r", "j") and "a" not in args:
        return value
    indent: int | str | None = "\t" if "tab" in args else args.number("indent", 2) or None
    indent = None if "c" in args else indent
    separators = (",", ": " if indent else ":")
    shown = json.dumps(
        value, indent=indent, separators=separators, sort_keys="S" in args, ensure_ascii="a" in args
    )
    return shown.replace("\x7f", "\\u007f")


@lru_cache(16)
def _compile(source: str, environment: tuple[tuple[str, str], ...]) -> Any:
    os.environ.clear()  # libjq reads $ENV from the process.
    os.environ.update(environment)
    try:
        return libjq.compile(source)
    except ValueError as error:
        raise Failure(str(error).removeprefix("jq: "), 3) from None


async def _bindings(p: Process, pairs: list[list[str]]) -> dict[str, str]:
    """Returns each variable's value as JSON."""
    bound = {}
    for option, name, value in pairs:
        data = await p.read(value) if option.endswith("file") else codec.raw(value)
        text = data.decode(errors="replace")
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.A):
            raise Unsupported(f"the variable name {name[:20]!r} in `jq`")
        try:
            documents = (
                [json.dumps(text)] if option in ("--arg", "--rawfile") else [*_documents(text)]
            )
        except Failure as failure:
            raise Failure(f"{option} {name}: {failure}") from None
        if option != "--slurpfile" and len(documents) != 1:
            raise Failure(f"{option} {name}: expected one JSON text")
        bound[name] = f"[{','.join(documents)}]" if option == "--slurpfile" else documents[0]
    return bound


async def _inputs(p: Process, args: Args) -> Iterator[str]:
    data = bytearray()
    for path in args.operands[1:] or ["-"]:
        with p.continue_on_error():
            data += await p.read(path)
    text = data.decode(errors="replace")
    codec.inward(text.encode())  # A U+FFFD from here on is jq's own doing.
    if "R" in args:
        lines = [text] if "s" in args else text.removesuffix("\n").split("\n") if text else []
        return map(json.dumps, lines)
    return iter([f"[{','.join(_documents(text))}]"]) if "s" in args else _documents(text)


@command("jq", None, _files, error_status=2)
async def jq(p: Process) -> int:
    args, pairs = _parse(p.args)
    bound, uses_inputs = await _bindings(p, pairs), _uses_inputs(args)
    documents = await _inputs(p, args) if "n" not in args or uses_inputs else iter(())
    bound["__inputs"] = f"[{','.join(documents) if uses_inputs else ''}]"
    # The variables travel with each input, and libjq spells each result.
    names = ", ".join(f"${name}" for name in bound)
    named = ", ".join(f"{name}: ${name}" for name in list(bound)[:-1])
    source = (
        f"{_PRELUDE}.[0] as [{names}]"
        f" | {{positional: [], named: {{{named}}}}} as $ARGS"
        f" | def inputs: $__inputs[]; .[1] | (\n{args.operands[0].strip() or '.'}\n) | tojson"
    )
    wants_env = "env" in args.operands[0].lower()
    program = _compile(source, tuple(p.context.env.items()) if wants_env else ())
    variables, status = f"[{','.join(bound.values())}]", None
    for document in ["null"] if "n" in args else documents:
        try:
            status = 4 * ("e" in args) if status in (None, 5) else status
            large = _large_integers(f"{args.operands[0]} {variables} {document}")
            for result in program.input_text(f"[{variables},{document}]"):
                if large and not large.isdisjoint(_LONG_NUMBER.findall(result)):
                    raise Unsupported("jq 1.6's rounding of integers above 2^53")
                p.print(_render(args, result), end="" if "j" in args else "\n")
                status = int("e" in args and result in ("null", "false"))
                if p.is_full:
                    await p.drain()
        except ValueError as error:
            p.warn(f"error: {error}")
            status = 5
    return p.status or status or 0
