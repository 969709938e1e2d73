"""expr and numfmt."""

import operator
import re

from isolates.shell import codec, patterns
from isolates.shell.commands.listing import human
from isolates.shell.errors import Failure
from isolates.shell.process import Process
from isolates.shell.usage import command, no_input, size

COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
_LEVELS = (("|",), ("&",), tuple(COMPARISONS), ("+", "-"), ("*", "/", "%"), (":",))
_ARITY = {"length": 1, "match": 2, "index": 2, "substr": 3}
_INTEGER = re.compile("-?[0-9]+")


def _is_true(value: str) -> bool:
    return not re.fullmatch("(-?0+)?", value)


def _match(text: str, pattern: str) -> str:
    translated = patterns.translate(pattern, extended=False, by_line=False)
    compiled = patterns.compile_posix(translated)
    found = compiled.match(text)
    return (found and found[1]) or "" if compiled.groups else str(found.end() if found else 0)


def _combine(sign: str, a: str, b: str) -> str:
    if sign == ":":
        return _match(a, b)
    if sign == "|":
        return a if _is_true(a) else b if _is_true(b) else "0"
    if sign == "&":
        return a if _is_true(a) and _is_true(b) else "0"
    are_numbers = bool(_INTEGER.fullmatch(a) and _INTEGER.fullmatch(b))
    if sign in COMPARISONS:
        compare = COMPARISONS[sign]
        holds = compare(int(a), int(b)) if are_numbers else compare(codec.raw(a), codec.raw(b))
        return str(int(holds))
    if not are_numbers:
        raise Failure("non-integer argument")
    x, y = int(a), int(b)
    if sign in "+-*":
        return str(x * y if sign == "*" else x + y if sign == "+" else x - y)
    if not y:
        raise Failure("division by zero")
    quotient = abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)
    return str(quotient if sign == "/" else x - quotient * y)


def _function(name: str, text: str, *rest: str) -> str:
    if name == "substr":
        start, length = (int(word) if _INTEGER.fullmatch(word) else 0 for word in rest)
        return text[start - 1 :][:length] if start > 0 and length > 0 else ""
    if name == "index":
        return str(next((at for at, letter in enumerate(text, 1) if letter in rest[0]), 0))
    return _match(text, rest[0]) if rest else str(len(text))


def _evaluate(words: list[str], level: int = 0) -> str:
    """Takes what it reads off the front of `words`."""
    if level < len(_LEVELS):
        value = _evaluate(words, level + 1)
        while words and words[0] in _LEVELS[level]:
            value = _combine(words.pop(0), value, _evaluate(words, level + 1))
        return value
    if not words or (word := words.pop(0)) == ")":
        raise Failure("syntax error")
    if word in _ARITY:
        return _function(word, *(_evaluate(words, level) for _ in range(_ARITY[word])))
    if word == "(":
        value = _evaluate(words)
        if not words or words.pop(0) != ")":
            raise Failure("syntax error: expecting ')'")
        return value
    return words.pop(0) if word == "+" and words else word


@command("expr", None, no_input, error_status=2)
async def expr(p: Process) -> int:
    words = [p.text(codec.raw(word)) for word in p.args.operands]
    value = _evaluate(words)
    if words:
        raise Failure(f"syntax error: unexpected argument '{words[0]}'")
    p.print(value)
    return int(not _is_true(value))


@command("numfmt", "to= from=", lambda args: [] if args.operands else ["-"])
async def numfmt(p: Process) -> None:
    if p.args.given not in ([("to", "iec")], [("from", "iec")], [("from", "si")]):
        raise p.args.lacks("with these options")
    for word in p.args.operands or map(codec.text, await p.lines("-")):
        if not re.fullmatch("[0-9]{1,15}" + "[KMG]?" * ("from" in p.args), word):
            raise p.args.lacks(word)
        is_decimal = p.args.get("from") == "si" and not word.isdigit()
        p.print(human(int(word)) if "to" in p.args else str(size(word + "B" * is_decimal)))
