"""test, and [ where it asks about a file. bashkit's takes "" for the working directory."""

import operator
import re
from collections.abc import Callable

from isolates.shell import codec
from isolates.shell.commands.numbers import COMPARISONS
from isolates.shell.errors import Failure, Unsupported
from isolates.shell.link import Files, Stat
from isolates.shell.process import Process
from isolates.shell.usage import command, no_input

# The shell's user is root, to whom everything is readable and writable.
_FILE_TESTS: dict[str, Callable[[Stat], object]] = {
    **dict.fromkeys(("-e", "-r", "-w", "-O", "-G"), lambda _: True),
    **dict.fromkeys(("-b", "-p", "-S"), lambda _: False),
    **dict.fromkeys(("-L", "-h"), lambda stat: stat.is_link),
    "-f": lambda stat: stat.is_file,
    "-d": lambda stat: stat.is_dir,
    "-s": lambda stat: stat.size,
    "-x": lambda stat: stat.is_dir or stat.mode & 0o111,
}
_UNARY = {*_FILE_TESTS, "-z", "-n", "-t"}
_TEXTUAL = ("=", "==", "!=", "<", ">")
_NUMERIC = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
BINARY_FILE_TESTS = ("-nt", "-ot", "-ef")
_BINARY = {*_TEXTUAL, *_NUMERIC, *BINARY_FILE_TESTS}
_UNSUPPORTED = {f"-{letter}" for letter in "cgkuvNR"}
FILE_TESTS = {*_FILE_TESTS, *BINARY_FILE_TESTS, *_UNSUPPORTED} - {"-v", "-R"}


def _number(word: str) -> int:
    if not re.fullmatch(r"\s*[-+]?[0-9]{1,18}[ \t]*", word):
        raise Failure(f"{word}: integer expression expected")
    return int(word)


class _Condition:
    def __init__(self, files: Files, words: list[str]) -> None:
        self._files, self._words = files, words

    def value(self) -> bool:
        """Up to three words are read by their number, as POSIX has it."""
        words = self._words
        if len(words) < 2:
            return any(words)
        if len(words) == 3 and words[1] in ("-a", "-o"):
            return (all if words[1] == "-a" else any)((words[0], words[2]))
        if words[0] == "!" and len(words) <= 4 and not (len(words) == 3 and words[1] in _BINARY):
            return not _Condition(self._files, words[1:]).value()
        result = self._expression()
        if self._words:
            raise Failure("too many arguments")
        return result

    def _skip(self, word: str) -> bool:
        is_next = self._words[:1] == [word]
        self._words = self._words[is_next:]
        return is_next

    def _expression(self) -> bool:
        result = self._term()
        while self._skip("-a"):
            result &= self._term()
        return result | self._expression() if self._skip("-o") else result

    def _term(self) -> bool:
        words = self._words
        if not words:
            raise Failure("argument expected")
        if len(words) > 2 and words[1] in _BINARY:
            self._words = words[3:]
            return self._compare(*words[:3])
        if self._skip("!"):
            return not self._term()
        if self._skip("("):
            result = self._expression()
            if not self._skip(")"):
                raise Failure("`)' expected")
            return result
        if words[0] in _UNSUPPORTED or words[0] == "-a":
            raise Unsupported(f"`test {words[0]}`")
        is_unary = words[0] in _UNARY and len(words) > 1
        self._words = words[1 + is_unary :]
        return self._unary(*words[:2]) if is_unary else bool(words[0])

    def _unary(self, test: str, word: str) -> bool:
        if test not in _FILE_TESTS:
            return test != "-t" and bool(word) == (test == "-n")
        stat = self._files.try_stat(word, follow=test not in ("-L", "-h"))
        if test == "-s" and stat and stat.is_dir and self._files.link.is_attempt:
            raise Unsupported("the size that the container's disk gives a directory")
        return bool(stat and _FILE_TESTS[test](stat))

    def _compare(self, left: str, test: str, right: str) -> bool:
        if test in _TEXTUAL:
            return bool(COMPARISONS[test](codec.raw(left), codec.raw(right)))
        if test in _NUMERIC:
            return bool(_NUMERIC[test](_number(left), _number(right)))
        a, b = map(self._files.try_stat, (right, left) if test == "-ot" else (left, right))
        if test == "-ef":
            return bool(a and b and a.ino == b.ino)
        return bool(a and (not b or a.mtime_ns > b.mtime_ns))


@command("test __bracket", None, no_input, error_status=2)
async def test(p: Process) -> int:
    words = p.args.operands
    if p.args.name != "test" and words.pop() != "]":
        raise Failure("missing `]'")
    return int(not _Condition(p.files, words).value())
