"""What bashkit would run without complaint, and get wrong. A script with any of it is refused."""

import re
from collections.abc import Iterator
from itertools import pairwise

from isolates.shell import braces, hoisting, stdin, syntax
from isolates.shell.commands.conditions import FILE_TESTS
from isolates.shell.errors import Unsupported
from isolates.shell.nodes import (
    UNKNOWN,
    Command,
    Compound,
    Expansion,
    Node,
    Pipeline,
    Redirect,
    Script,
    Simple,
    Substitution,
    Word,
    functions,
    walk,
)

_HOLDERS = ("eval", "source", ".", "cd", "pushd", "popd")
COMPARISONS = ("=", "==", "!=", "=~", "<", ">")
_UNSUPPORTED_VARIABLES = ("EPOCHSECONDS", "EPOCHREALTIME", "SRANDOM", "BASH_COMMAND", "BASHPID")
_BAD_FORMAT = re.compile(r"%[-+ #0']*[0-9*]*(?:\.[0-9*]*)?(?:[^-+ #'0-9*.a-gioqsuxEGX(l\0]|\Z)")
_SET = re.compile(r"[-+][aefuxCE]*o?|errexit|errtrace|nounset|pipefail|xtrace|noglob|allexport")
_SHOPT = re.compile(r"-[su]|(?:dot|ext|fail|nocase|null)glob|globstar|lastpipe|nocasematch")
_INNER_DOT_DOT = re.compile(r"(?:^|/)(?!\.\.?/)[^/]+/+\.\.(?:/|$)")
_NOT_IN_DASH = re.compile(
    r"\[\[ |\[ [^]\n]{0,200} == |<<<|[<>]\(|&>|\|&|\$'|\w=\(|\w\+=|(?<!\$)\(\("
    r"|\{[^}\s'\"]{0,80}(,|\.\.)[^}\s]{0,80}\}"
    r"|\$\{(!|\w+([/^,\[]|:[^-=?+]))|\$\{?(RANDOM|BASH|SECONDS|E?UID)"
    r"|(?:^|[;&|({]|\bthen|\bdo|\belse)\s{0,40}"
    r"(source|function|declare|shopt|let|mapfile|pushd|printf -v|read -\w*[adnst])\s"
    r"|pipefail",
    re.M,
)


def check_sh(source: str) -> None:
    """The container's sh is dash, and here it is bash."""
    if found := _NOT_IN_DASH.search(source):
        raise Unsupported(f"an sh that is not bash, for a script with `{found[0].strip()[:40]}`")


def check(source: str, script: Script, has_stdin: bool) -> None:
    readers, known = stdin.Readers(script), functions(script)
    has_trap = _runs(list(walk(*script)), "trap")
    for node in walk(*script):
        match node:
            case Pipeline():
                for command in node.commands[1:]:
                    stdin.check(readers.of(command))
                stages = node.commands if node.commands[1:] and has_trap else []
                if any(_runs(_reachable(command, known), "trap") for command in stages):
                    raise Unsupported("traps in a pipeline")
            case Substitution(opener=">("):
                stdin.check(readers.of(*node.body))
            case Expansion() if node.operator[:1] == "/" and "&" in node.operands[-1].bare:
                raise Unsupported("& in the replacement of ${name/pattern/replacement}")
            case Expansion() if node.name in _UNSUPPORTED_VARIABLES:
                raise Unsupported(f"${node.name}")
            case Word() if node.is_glob and "//" in node.bare and "://" not in node.bare:
                raise Unsupported("// in a glob")
            case Redirect():
                _check_redirect(node)
            case Simple() | Compound():
                if any(redirect.is_stdin for redirect in node.redirects):
                    stdin.check(readers.inside(node))
                    has_stdin |= isinstance(node, Simple) and node.name == "exec"
                _check_command(source, node, known)
    has_regex = any(isinstance(node, Word) and node.bare == "=~" for node in walk(*script))
    if has_regex and re.search(r"\\[dD]|\(\?|[*+]\?", source):
        raise Unsupported("=~ in a script with \\d, (? or *?, which it would read as Perl does")
    if has_trap and re.search(r"\bexec +[a-z./]|\bset +-\w*E|errtrace", source):
        raise Unsupported("traps together with `exec` or `set -E`")
    _check_exec(script)
    if has_stdin:
        stdin.check(readers.of(*script))
    if any(_INNER_DOT_DOT.search(word.text.replace(UNKNOWN, ".")) for word in _own_paths(script)):
        raise Unsupported("a way to follow .. in the middle of a glob or a redirection")


def _check_exec(script: Script) -> None:
    """After `exec >FILE`, what should go into a pipe or a block's own file goes to FILE."""
    nodes = list(walk(*script))
    execs = (node for node in nodes if isinstance(node, Simple) and node.name == "exec")
    redirects = (redirect for node in execs for redirect in node.redirects)
    if any(r.operator[0] != "<" and (r.descriptor or 1) < 3 for r in redirects) and any(
        (isinstance(node, Pipeline) and len(node.commands) > 1)
        or isinstance(node, Substitution)
        or (isinstance(node, Compound) and node.redirects)
        for node in nodes
    ):
        raise Unsupported(
            "pipes and substitutions in a script that redirects its output with `exec`"
        )


def _own_paths(script: Script) -> Iterator[Word]:
    """Yields the paths that bashkit resolves itself, which it does by their spelling."""
    for node in walk(*script):
        if isinstance(node, Redirect) and not node.operator.startswith("<<"):
            yield node.target
        elif isinstance(node, Simple | Compound):
            yield from (word for word in braces.expandable(node) if word.is_glob)


def has_dot_dot(script: Script) -> bool:
    return any(".." in word.text for word in _own_paths(script))


def _check_redirect(redirect: Redirect) -> None:
    is_descriptor = re.fullmatch(f"[0-9]+|-|{UNKNOWN}", redirect.target.text)
    if redirect.operator == "<>" or (redirect.operator == ">&" and not is_descriptor):
        raise Unsupported(f"the redirection {redirect.operator} of a file")


def holds_output(command: Command, known: dict[str, Compound]) -> bool:
    """Returns whether bashkit collects the command's output before it opens its redirections."""
    return isinstance(command, Compound) or command.name in (*known, *_HOLDERS)


def output_files(command: Command) -> list[Redirect]:
    return [r for r in command.redirects if r.writes_file and r.target.text[:5] != "/dev/"]


def _check_command(source: str, command: Command, known: dict[str, Compound]) -> None:
    if any(braces.count(word) > braces.MAX_WORDS for word in braces.expandable(command)):
        raise Unsupported(f"room for braces that make more than {braces.MAX_WORDS} words")
    targets = [r.descriptor or 1 for r in command.redirects if r.writes_file]
    if len(targets) != len({*targets}):
        raise Unsupported("two redirections of the same output")
    hoisting.check(source, command)
    if isinstance(command, Compound) and command.kind == "[[":
        asks_about_file = any(word.bare in FILE_TESTS for word in command.words)
        operators = [(n.name, n.operator) for n in walk(*command.words) if isinstance(n, Expansion)]
        if asks_about_file and any("?" in name + operator for name, operator in operators):
            raise Unsupported("$? or ${name?} beside a file test in [[ ]]")
    is_exec = isinstance(command, Simple) and command.name == "exec"
    for redirect in (r for r in command.redirects if (r.descriptor or 0) > 2):
        if not is_exec or (redirect.operator[-1] == "&" and redirect.target.text != "-"):
            raise Unsupported("descriptors above 2, other than files that `exec` opens")
    for one in command.assignments if isinstance(command, Simple) else ():
        if one.is_array and any(w.bare.count("[") != w.bare.count("]") for w in one.values):
            raise Unsupported("keys with spaces that are not quoted")
    if holds_output(command, known):
        _check_held_output(source, command, known)
    if isinstance(command, Simple) and command.name not in known:
        _check_builtin(command)


def _reachable(command: Command, known: dict[str, Compound]) -> list[Node]:
    """Returns the nodes in a command, and in the functions that it calls."""
    nodes, called = [command, *walk(*getattr(command, "body", ()))], set[str]()
    for node in nodes:
        if isinstance(node, Simple) and node.name in known.keys() - called:
            called.add(node.name)
            nodes += walk(known[node.name])
    return nodes


def _runs(nodes: list[Node], name: str) -> bool:
    return any(isinstance(node, Simple) and node.name == name for node in nodes)


def _check_held_output(source: str, command: Command, known: dict[str, Compound]) -> None:
    def spelling(word: Word) -> str:
        return source[word.start : word.end].strip("\"'").removeprefix("./")

    if isinstance(command, Compound) and command.kind == "function":
        body = command.body[0].commands[0]
        if body.redirects or hoisting.hoists(source, body) or getattr(body, "kind", "") == "case":
            raise Unsupported("a function whose body is not a plain { } or ( )")
    names = {spelling(redirect.target) for redirect in output_files(command)}
    if not any(redirect.writes_file for redirect in command.redirects):
        return
    first = command.body[0] if isinstance(command, Compound) and command.body else command
    if "PIPESTATUS" in source[first.start : first.end]:
        raise Unsupported("PIPESTATUS at the start of a block that is sent to a file")
    if any(name.startswith(">(") for name in names):
        raise Unsupported("a way to send a block to a process substitution")
    nodes = _reachable(command, known)
    if "trap" in source and _runs(nodes, "exit"):
        raise Unsupported("traps together with `exit` in a block that is sent to a file")
    for inner in nodes[1:]:
        words = [inner.target] if isinstance(inner, Redirect) else []
        if isinstance(inner, Simple) and inner.name not in ("echo", "printf", *known):
            words = inner.words[1:]
        for name in names.intersection(map(spelling, words)):
            raise Unsupported(f"a way to use {name} inside a block whose output goes to it")


def escaped_arguments(name: str, arguments: list[Word]) -> list[Word]:
    """Returns the words in which `echo` or `printf` reads backslash escapes."""
    first = arguments[0].text if arguments else ""
    if name == "echo":
        return arguments if re.fullmatch("-n*e[ne]*", first) else []
    at = {"-v": 2, "--": 1}.get(first, 0)
    return arguments[at : at + 1]


def _check_builtin(simple: Simple) -> None:
    name, argv = simple.name, [word.text for word in simple.words[1:]]
    flags = "".join(word for word in argv if word.startswith("-"))
    if name in ("set", "shopt"):
        for before, word in pairwise(["", *argv]):
            if name == "set" and (word == "--" or not (word[:1] in "-+" or before[-1:] == "o")):
                break
            if not (_SET if name == "set" else _SHOPT).fullmatch(word):
                raise Unsupported(f"`{name} {word[:40]}`".replace(UNKNOWN, "..."))
    elif name in syntax.DECLARERS and "f" in flags:
        raise Unsupported("a way to export or print functions")
    elif name == "exec" and any(
        isinstance(n, Substitution) and n.opener[0] in "<>" for n in walk(simple)
    ):
        raise Unsupported("a process substitution in `exec`")
    elif name in ("echo", "printf"):
        for escaped in escaped_arguments(name, simple.words[1:]):
            if name == "printf" and _BAD_FORMAT.search(escaped.text.replace("%%", "")):
                raise Unsupported("this format of `printf`, which may have a % that should be %%")
            if escaped.literal is None and re.search(rf"\\x(00|{UNKNOWN})", escaped.text):
                raise Unsupported(f"\\x escapes in a computed argument of `{name}`")
