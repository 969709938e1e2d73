"""What bashkit would run without complaint, and get wrong. A script with any of it is refused."""

import re
from collections.abc import Iterator
from itertools import pairwise

from isolates.shell import braces, stdin, syntax
from isolates.shell.commands.conditions import FILE_TESTS
from isolates.shell.errors import Unsupported
from isolates.shell.nodes import (
    UNKNOWN,
    Command,
    Compound,
    Expansion,
    Pipeline,
    Redirect,
    Script,
    Simple,
    Substitution,
    Word,
    functions,
    walk,
)

_TRUE_OF_DIRECTORIES = {f"-{letter}" for letter in "adersxwGO"}
_SET = re.compile(r"[-+][aefuxCE]*o?|errexit|errtrace|nounset|pipefail|xtrace|noglob|allexport")
_SHOPT = re.compile(r"-[su]|(?:dot|ext|fail|nocase|null)glob|globstar|lastpipe|nocasematch")
_INNER_DOT_DOT = re.compile(r"(?:^|/)(?!\.\.?/)[^/]+/+\.\.(?:/|$)")


def check(source: str, script: Script, has_stdin: bool) -> None:
    readers, known = stdin.Readers(script), functions(script)
    for node in walk(*script):
        match node:
            case Pipeline():
                for command in node.commands[1:]:
                    stdin.check(readers.of(command))
            case Substitution(opener=">("):
                stdin.check(readers.of(*node.body))
            case Expansion() if node.operator[:1] == "/" and "&" in node.operands[-1].bare:
                raise Unsupported("& in the replacement of ${name/pattern/replacement}")
            case Redirect():
                _check_redirect(node)
            case Simple() | Compound():
                if any(redirect.is_stdin for redirect in node.redirects):
                    stdin.check(readers.inside(node))
                    has_stdin |= isinstance(node, Simple) and node.name == "exec"
                _check_command(source, node, known)
    if has_stdin:
        stdin.check(readers.of(*script))
    if any(_INNER_DOT_DOT.search(word.sketch.replace(UNKNOWN, ".")) for word in _own_paths(script)):
        raise Unsupported("a way to follow .. in the middle of a glob or a redirection")


def _own_paths(script: Script) -> Iterator[Word]:
    """The paths that bashkit resolves itself, which it does by their spelling."""
    for node in walk(*script):
        if isinstance(node, Redirect) and not node.operator.startswith("<<"):
            yield node.target
        elif isinstance(node, Simple | Compound):
            yield from (word for word in braces.expandable(node) if word.is_glob)
            if isinstance(node, Compound) and node.kind == "[[":
                yield from (b for a, b in pairwise(node.words) if a.bare in FILE_TESTS)


def has_dot_dot(script: Script) -> bool:
    return any(".." in word.sketch for word in _own_paths(script))


def _check_redirect(redirect: Redirect) -> None:
    is_descriptor = re.fullmatch(f"[0-9]+|-|{UNKNOWN}", redirect.target.sketch)
    if redirect.operator == "<>" or (redirect.operator == ">&" and not is_descriptor):
        raise Unsupported(f"the redirection {redirect.operator} of a file")


def holds_output(command: Command, known: dict[str, Compound]) -> bool:
    """Whether bashkit collects all that it prints before it looks at its redirections."""
    return isinstance(command, Compound) or command.name in (*known, "eval", "source", ".")


def output_files(command: Command) -> list[Redirect]:
    return [r for r in command.redirects if r.writes_file and r.target.sketch[:5] != "/dev/"]


def _check_command(source: str, command: Command, known: dict[str, Compound]) -> None:
    if any(braces.count(word) > braces.MOST_WORDS for word in braces.expandable(command)):
        raise Unsupported(f"room for braces that make more than {braces.MOST_WORDS} words")
    targets = [r.descriptor or 1 for r in command.redirects if r.writes_file]
    if len(targets) != len({*targets}):
        raise Unsupported("two redirections of the same output")
    if holds_output(command, known):
        _check_held_output(source, command)
    if isinstance(command, Simple) and command.name not in known:
        _check_builtin(command)
    elif isinstance(command, Compound) and command.kind == "[[":
        _check_conditional(source, command.words)


def _check_held_output(source: str, command: Command) -> None:
    def spelling(word: Word) -> str:
        return source[word.start : word.end].strip("\"'")

    if any((r.descriptor or 0) > 2 and r.operator[0] == ">" for r in command.redirects):
        raise Unsupported("output descriptors above 2 on a block")
    names = {spelling(redirect.target) for redirect in output_files(command)}
    for inner in walk(*command.body) if names and isinstance(command, Compound) else ():
        words = [inner.target] if isinstance(inner, Redirect) else []
        if isinstance(inner, Simple) and inner.name not in ("echo", "printf"):
            words = inner.words[1:]
        for name in names.intersection(map(spelling, words)):
            raise Unsupported(f"a way to use {name} inside a block whose output goes to it")


def escaped_arguments(name: str, arguments: list[Word]) -> list[Word]:
    """The words in which `echo` or `printf` reads backslash escapes."""
    first = arguments[0].sketch if arguments else ""
    if name == "echo":
        return arguments if re.fullmatch("-[ne]*e[ne]*", first) else []
    at = {"-v": 2, "--": 1}.get(first, 0)
    return arguments[at : at + 1]


def _check_builtin(simple: Simple) -> None:
    name, argv = simple.name, [word.sketch for word in simple.words[1:]]
    flags = "".join(word for word in argv if word.startswith("-"))
    if name in ("set", "shopt"):
        for before, word in pairwise(["", *argv]):
            if name == "set" and (word == "--" or not (word[:1] in "-+" or before[-1:] == "o")):
                break
            if not (_SET if name == "set" else _SHOPT).fullmatch(word):
                raise Unsupported(f"`{name} {word[:40]}`".replace(UNKNOWN, "..."))
    elif name in syntax.DECLARERS and "f" in flags and ("x" in flags or name == "export"):
        raise Unsupported("exported functions")
    elif name == "exec" and any(
        isinstance(n, Substitution) and n.opener[0] in "<>" for n in walk(simple)
    ):
        raise Unsupported("a process substitution in `exec`")
    elif name in ("echo", "printf"):
        for text in escaped_arguments(name, simple.words[1:]):
            if text.literal is None and re.search(rf"\\x(00|{UNKNOWN})", text.sketch):
                raise Unsupported(f"\\x escapes in a computed argument of `{name}`")


def tests_of_maybe_empty(words: list[Word]) -> list[tuple[Word, Word]]:
    """In [[ ]], the tests that a directory passes, of a path that could be empty."""
    pairs = pairwise(words)
    return [
        (a, b) for a, b in pairs if a.bare in _TRUE_OF_DIRECTORIES and not b.sketch.strip(UNKNOWN)
    ]


def _check_conditional(source: str, words: list[Word]) -> None:
    operators = {word.bare for word in words[:-1]}
    for name in operators & {"-ef", "-nt", "-ot", "-N"}:
        raise Unsupported(f"{name} in [[ ]], though not in [ ]")
    if "=~" in operators and re.search(r"\\[dD]|\(\?", source):
        raise Unsupported("=~ in a script with \\d or (?, which it would read as Perl does")
    for operator, operand in tests_of_maybe_empty(words):
        if operand.has_effects:
            raise Unsupported(f"a substitution after {operator.bare} in [[ ]]")
