"""Commands that run other commands, or wait."""

import asyncio
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from isolates.shell import codec, escapes, programs
from isolates.shell.commands.paths import last_name, required
from isolates.shell.errors import Failure, Unsupported
from isolates.shell.process import Process, ScriptRun, nothing
from isolates.shell.usage import Args, command, no_input, only_stdin

_DURATION = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)([smhd]?)")
_SHEBANG = re.compile(r"#![ \t]*(?:/usr)?/bin/(?:env +)?(?:ba)?sh(?: +(-[eux]+))?[ \t]*")
_ITEM = re.compile(r"""(?:[^ \t\n'"\\]|\\.|'[^'\n]*'|"[^"\n]*")+|\n|['"]""", re.S)
_QUOTING = re.compile(r"""\\(.)|'([^']*)'|"([^"]*)\"""", re.S)
_LINE_BYTES = 128 * 1024  # GNU xargs puts this much on one command line.


def _seconds(text: str) -> float:
    if text in ("inf", "infinity"):
        return 1e9
    if not (found := _DURATION.fullmatch(text)):
        raise Unsupported(f"a reading of {text[:20]!r} as a time")
    return float(found[1]) * {"m": 60, "h": 3600, "d": 86400}.get(found[2], 1)


@command("sleep", "", no_input)
async def sleep(p: Process) -> None:
    await asyncio.sleep(sum(map(_seconds, required(p))))


@command("timeout", "", no_input, error_status=125, in_order=True)
async def timeout(p: Process) -> int:
    limit, *argv = required(p, 2)
    try:
        return await asyncio.wait_for(p.shell.spawn(p.context, argv), _seconds(limit) or None)
    except TimeoutError:
        return 124


@command("env", "i|ignore-environment u|unset=", no_input, in_order=True)
async def env(p: Process) -> int:
    words = p.args.operands
    settings = list(itertools.takewhile(lambda word: "=" in word, words))
    argv = words[len(settings) :]
    inherited = {} if "i" in p.args else p.context.env
    variables = {name: value for name, value in inherited.items() if name not in p.args.all("u")}
    variables |= dict(word.partition("=")[::2] for word in settings)
    if argv:
        return await p.shell.spawn(replace(p.context, env=variables), argv)
    for name, value in variables.items():
        p.print(f"{name}={value}")
    return 0


@command("printenv", "", no_input)
async def printenv(p: Process) -> None:
    if not p.args.operands:
        await env(p)
    for name in p.args.operands:
        if name in p.context.env:
            p.print(p.context.env[name])
        else:
            p.status = 1


def _placeholder(args: Args) -> str:
    return args.get("I") or (args.get("i") or "{}" if "i" in args else "")


def _item_lines(p: Process, text: str) -> Iterator[list[str]]:
    """Yields the items of each line of input."""
    if p.args.has("0", "d"):
        mark = "\0" if p.args.last_of("0", "d") == "0" else escapes.expand(p.args.get("d"))
        if len(mark) != 1:
            raise Failure("the delimiter must be a single character")
        yield from ([item] for item in (text.removesuffix(mark).split(mark) if text else ()))
        return
    is_whole = bool(_placeholder(p.args))
    if "\0" in text or ("L" in p.args and re.search(r"[ \t]\n", text)):
        raise p.args.lacks("on input with NUL bytes or continued lines")
    for line in re.findall(r"(?:\\.|[^\n])+", text, re.S):
        words = _ITEM.findall(line)
        if {"'", '"'} & {*words}:
            raise Failure("unmatched quote; use -0 or -d for names that hold one")
        words = [line.lstrip(" \t")] if is_whole and words else words
        if words:
            yield [_QUOTING.sub(lambda found: found[found.lastindex or 0], word) for word in words]


def _invocations(p: Process, text: str) -> Iterator[list[str]]:
    argv, mark = p.args.operands or ["echo"], _placeholder(p.args)
    if mark:
        for (item,) in _item_lines(p, text):
            yield [argv[0], *(word.replace(mark, item) for word in argv[1:])]
        return
    most_items, most_lines = (p.args.number(option, 1 << 62, least=1) for option in "nL")
    room = _LINE_BYTES - sum(len(codec.raw(word)) + 1 for word in argv)
    items: list[str] = []
    used, lines, is_idle = 0, 0, True
    for line in _item_lines(p, text):
        for item in line:
            length = len(codec.raw(item)) + 1
            if items and (len(items) == most_items or lines == most_lines or used + length > room):
                yield [*argv, *items]
                items, used, lines = [], 0, 0
            items.append(item)
            used, is_idle = used + length, False
        lines += 1
    if items or (is_idle and "r" not in p.args):
        yield [*argv, *items]


@command(
    "xargs",
    "0|null d|delimiter= n|max-args= L= I= i? r|no-run-if-empty t|verbose P|max-procs=",
    only_stdin,
    in_order=True,
)
async def xargs(p: Process) -> int:
    if sum(map(p.args.has, "nLIi")) > 1:
        raise p.args.lacks("with more than one of -n, -L and -I")
    p.args.number("P")
    for argv in _invocations(p, codec.text(await p.read("-"))):
        if "t" in p.args:
            p.write(codec.raw(" ".join(argv) + "\n"), 2)
            await p.drain()
        status = await p.shell.spawn(replace(p.context, read=nothing), argv)
        if status in (126, 127, 141, 255):
            return {255: 124, 141: 125}.get(status, status)
        p.status = 123 if status else p.status
    return p.status


@command("which", "", no_input)
async def which(p: Process) -> None:
    for name in p.args.operands or [""]:
        if programs.exists(name):
            p.print(f"/usr/bin/{name}")
        else:
            p.status = 1


def _shell_arguments(args: Args) -> tuple[list[str], str | None, list[str]]:
    """Returns the options to pass on, the script if -c gives it, and the other operands."""
    options, words, is_inline = [], list(args.operands), False
    while words and words[0].startswith("-") and (word := words.pop(0)) != "--":
        value = [words.pop(0)] if word.endswith("o") and words else []
        if not re.fullmatch("-[ceuxn]+|-[eux]*o", word) or value not in ([], ["pipefail"]):
            raise args.lacks(word)
        is_inline |= "c" in word
        options += [f"-{letter}" for letter in word[1:] if letter != "c"] + value
    if is_inline and not words:
        raise Failure("-c: option requires an argument", 2)
    return options, words.pop(0) if is_inline else None, words


@command("bash sh", None)
async def bash(p: Process) -> int:
    options, source, words = _shell_arguments(p.args)
    is_file = source is None and bool(words)
    if source is None:
        try:
            source = codec.text(await p.read(words[0] if words else "-"))
        except Failure as failure:
            raise Failure(str(failure), 127) from None
    if "-n" in options:
        return await p.shell.run_builtin(p.context, ["bash", "-n", "-c", source], False)
    script = ScriptRun(source, words or [p.args.name], options, is_file, p.args.name == "sh")
    return await p.shell.run_script(p.context, script)


@command("__spawn", None)
async def spawn(p: Process) -> int:
    """Runs a command that bashkit would otherwise run by itself, unchecked."""
    return await p.shell.spawn(p.context, p.args.operands)


@command("__script", None)
async def script(p: Process) -> int:
    path = p.args.operands[0]
    stat = p.files.try_stat(path) if "/" in path else None
    if not stat or not stat.is_file or not stat.mode & 0o111:
        reason = "Permission denied" if stat else "command not found"
        p.write(codec.raw(f"bash: {path}: {reason}\n"), 2)
        return 126 if stat else 127
    source = codec.text(p.files.read(path))
    first = source.partition("\n")[0]
    found = _SHEBANG.fullmatch(first)
    if first.startswith("#!") and not found:
        raise Unsupported(f"the program that runs {last_name(path)}: {first[:60]!r}")
    options = [f"-{letter}" for letter in ((found and found[1]) or "")[1:]]
    is_sh = bool(found) and "bash" not in first
    invocation = ScriptRun(source, p.args.operands, options, True, is_sh)
    return await p.shell.run_script(p.context, invocation)


@command("__prepare", None)
async def prepare(p: Process) -> None:
    """Rewrites the code for `eval`, which is not known until the script runs."""
    p.print(codec.word_out(p.shell.prepare(" ".join(p.args.operands))))
