"""Decides, before anything runs, whether the shell is sure to answer as the container would.

It runs in the web process on untrusted text, so it only reads: it compiles no pattern.
"""

import re
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from isolates.git.suitability import steers_git
from isolates.shell import gaps, programs, syntax
from isolates.shell.budget import Budget
from isolates.shell.commands import COMMANDS
from isolates.shell.commands.bc import Calculator
from isolates.shell.commands.running import shell_arguments
from isolates.shell.errors import Doubt, Failure, Unsupported
from isolates.shell.nodes import (
    UNKNOWN,
    Assignment,
    Compound,
    Expansion,
    Node,
    Pipeline,
    Redirect,
    Simple,
    Substitution,
    Word,
    children,
    functions,
    walk,
)
from isolates.shell.places import Places
from isolates.shell.terrain import LARGE_BYTES, Terrain
from isolates.shell.usage import Needs

_BYTEWISE = ("sort", "comm", "uniq", "join", "tr", "cut", "ls")
_OF_THE_NETWORK = (
    r"(?i:\w+_proxy)|SSL_CERT_\w+|\w+_CA_BUNDLE|\w+_CAINFO|NODE_EXTRA_CA_CERTS|PIP_(CERT|RETRIES)"
    r"|APT_CONFIG|NODE_OPTIONS|CURL_HOME"
)
_OF_THE_MACHINE = re.compile(
    r"HOME|PATH|USER|LOGNAME|SHELL\w*|SHLVL|HOST\w+|MACHTYPE|OSTYPE|E?UID|PPID|GROUPS|LANG|TERM"
    rf"|BASH(?!_REMATCH)\w*|DEBIAN_FRONTEND|PYTHON\w+|{_OF_THE_NETWORK}|[$!_-]"
)
_STEERING = re.compile(
    r"PATH|CDPATH|TZ|LANG\w*|LC_\w+|TMPDIR|POSIXLY_CORRECT|BASH_ENV|SHELLOPTS|GLOBIGNORE|LD_\w+"
    r"|GREP_\w+|TAR_OPTIONS|GZIP|TIME_STYLE|QUOTING_STYLE|\w*BLOCK_?SIZE"
)
_OF_THE_SHELL = re.compile(r"artifacts +(create|import|list|get|delete|token)|assets +publish")
_HARMLESS = ("C.UTF-8", "C.utf8", "UTC")
_ELSEWHERE = re.compile(
    r"(?:^|[\s=:])(?:/(?:bin|dev|etc|home|lib\w*|mnt|opt|proc|root|run|s?bin|srv|sys|tmp|usr|var)"
    r"(?:/|\s|$)|\.\.(?:/|$))|^/$"
)
_NOT_IN_DASH = re.compile(
    r"echo[^|;\n]{0,200}\\|echo +-\w*[eE]|\[\[|==|<<<|[<>]\(|&>|\|&|\$'|=\(|\+=|(?<!\$)\(\("
    r"|\{[^}\n]{0,80}(,|\.\.)|\$\{[!\w]+([/^,\[]|:[^-=?+])"
    r"|\b(source|function|declare|shopt|let|mapfile|pipefail|RANDOM)\b"
)
_PLAIN_BUILTINS = programs.BUILTINS - {".", "source", "wait", "dirs", "builtin"}


@dataclass(frozen=True)
class Situation:
    terrain: Terrain
    cwd: str
    env: dict[str, str]
    stdin_bytes: int
    most_entries: int  # That the shell may change.
    has_own_variables: bool  # The container, from an image or a policy that is not the usual one.


@dataclass(frozen=True)
class Plan:
    uses_files: bool
    writes: bool
    uses_network: bool


def plan(source: str, situation: Situation) -> Plan:
    """Raises Doubt unless the shell can be trusted with the script."""
    try:
        if situation.stdin_bytes > LARGE_BYTES:
            raise Doubt("its stdin is too large for the shell")
        router = _Router(situation)
        router.run(source, bool(situation.stdin_bytes))
        return router.conclude()
    except Unsupported as error:
        raise Doubt(f"the shell lacks {error}") from None
    except (Failure, ArithmeticError, LookupError, ValueError, RecursionError) as error:
        raise Doubt(f"the shell may not fail as GNU's tools do ({str(error)[:80]})") from None


def needs_the_shell(source: str) -> bool:
    """Whether it uses a command that the container lacks, and none that the shell does."""
    try:
        script = Budget().parse(source) if _OF_THE_SHELL.search(source) else []
    except (Doubt, Unsupported, Failure, RecursionError):
        return False
    commands = [node for top in script for node in walk(top) if isinstance(node, Simple)]
    known = {"", *COMMANDS, *programs.BUILTINS, *functions(script)}
    starts = (" ".join(word.sketch for word in one.words[:2]) for one in commands)
    return all(one.name in known for one in commands) and any(map(_OF_THE_SHELL.fullmatch, starts))


class _Router:
    def __init__(self, situation: Situation) -> None:
        self._situation = situation
        self._budget = Budget()
        self._places = Places(situation.terrain, situation.cwd, situation.most_entries)
        self._functions: set[str] = set()
        self._assigned = set(situation.env)
        self._read: set[str] = set()
        self._values = list(situation.env.values())  # Text that could end up as any argument.
        self._temporary: set[str] = set()  # Variables that hold a name from mktemp.
        self._cleaned: set[str] = set()
        self._set_flags = ""
        self._has_computed_word = self._sleeps = self._uses_network = False
        for name, value in situation.env.items():
            self._assign(name, value)

    def run(self, source: str, has_stdin: bool = False) -> None:
        script = self._budget.parse(source)
        gaps.check(source, script, has_stdin)
        self._functions |= functions(script).keys()
        self._visit_all(script)

    def conclude(self) -> Plan:
        for value in self._values:
            self._budget.check()
            if self._places.has_computed_path and _ELSEWHERE.search(value[:4096]):
                raise Doubt(f"it may use {value[:80]}, outside /workspace")
            if self._has_computed_word and re.match(r"\s*--?[A-Za-z]", value[:100]):
                raise Doubt("it keeps options in a variable")
        if self._temporary - self._cleaned:
            raise Doubt("it leaves a file in /tmp")
        for name in sorted(self._read - self._assigned):
            if _OF_THE_MACHINE.fullmatch(name) or (
                self._situation.has_own_variables and name.isupper()
            ):
                raise Doubt(f"it reads ${name} of the container")
        for name in sorted(self._assigned) if self._uses_network else ():
            if re.fullmatch(_OF_THE_NETWORK, name):
                raise Doubt(f"it sets {name}")
        for name in sorted(self._assigned) if self._places.uses_git else ():
            if steers_git(name) or name in ("HOME", "XDG_CONFIG_HOME", "COLUMNS", "GIT_EDITOR"):
                raise Doubt(f"it sets {name}")
        if self._places.uses_git and self._places.may_steer_git:
            raise Doubt("it changes files that steer git")
        if self._sleeps and self._places.uses_files:
            raise Doubt("it may be waiting for others to change files")
        return Plan(self._places.uses_files, self._places.writes, self._uses_network)

    def _visit_all(self, nodes: Sequence[Node], is_apart: bool = False) -> None:
        with self._places.in_subshell() if is_apart else nullcontext():
            for node in nodes:
                self._budget.check()
                self._visit(node)

    def _visit(self, node: Node) -> None:
        match node:
            case Pipeline():
                self._pipeline(node)
            case Simple():
                self._simple(node)
            case Compound():
                self._compound(node)
            case Redirect():
                self._redirect(node)
            case Expansion():
                self._expansion(node)
            case Word() if node.bare.startswith("~"):
                raise Doubt("it uses the container's home directory")
        if not isinstance(node, Pipeline):
            is_apart = isinstance(node, Substitution) or getattr(node, "kind", "") == "("
            self._visit_all(children(node), is_apart)

    def _pipeline(self, pipeline: Pipeline) -> None:
        if pipeline.in_background:
            raise Doubt("it starts a background job")
        names = [getattr(command, "name", "") for command in pipeline.commands]
        for index, command in enumerate(pipeline.commands):
            if (
                isinstance(command, Simple)
                and command.name == "yes"
                and names[index + 1 :][:1] != ["head"]
            ):
                raise Doubt("its output may be endless")
            if isinstance(command, Simple) and command.name == "bc":
                _calculate(command, pipeline.commands[index - 1] if index else None)
            self._visit_all([command], len(names) > 1)

    def _compound(self, compound: Compound) -> None:
        if compound.kind == "for":
            self._assigned.add(compound.name)
            self._mention(compound.words)
        elif compound.kind == "[[":
            words = [word.sketch for word in compound.words]
            self._program("test", [word for word in words if word != "-v"])
        if compound.kind in ("function", "for", "while", "until") and any(
            isinstance(node, Simple) and node.name in ("cd", "pushd") for node in walk(compound)
        ):
            self._places.lose_track()

    def _redirect(self, redirect: Redirect) -> None:
        path = redirect.target.sketch
        if redirect.operator.startswith("<<"):
            self._values += path[:4096].splitlines()[:50] if redirect.operator == "<<<" else []
        elif redirect.operator == "<":
            self._places.use(Needs(reads=[f"./{path}" if path == "-" else path]))
        elif redirect.writes_file:
            self._places.use(Needs(changes=[path]))

    def _expansion(self, expansion: Expansion) -> None:
        name, operator = expansion.name, expansion.operator
        self._read.add(name)
        self._values += [word.sketch for word in expansion.operands if operator[-1:] in "-="]
        is_unset = (
            (name.isalnum() or name.isidentifier()) and name not in self._assigned and not operator
        )
        # bash ends with 127 for these, and the shell with 1. Under `set -e` they agree.
        if "e" not in self._set_flags and (
            "?" in operator or (is_unset and "u" in self._set_flags)
        ):
            raise Doubt(f"it may stop at an unset ${name}")

    def _mention(self, words: list[Word]) -> None:
        for word in words:
            self._values.append(word.sketch)
            if word.is_glob:
                self._places.use(Needs(paths=[word.sketch]))

    def _assign(self, name: str, value: str, command: str | None = None) -> None:
        is_plain_order = name in ("LC_ALL", "LC_COLLATE") and value == "C" and command in _BYTEWISE
        if _STEERING.fullmatch(name) and value not in _HARMLESS and not is_plain_order:
            raise Doubt(f"it sets {name}")
        self._assigned.add(name)

    def _assignment(self, assignment: Assignment, command: str | None) -> None:
        self._assign(assignment.name, "".join(word.sketch for word in assignment.values), command)
        self._mention(assignment.values)
        if any(isinstance(node, Simple) and node.name == "mktemp" for node in walk(assignment)):
            self._temporary.add(assignment.name)

    def _simple(self, simple: Simple) -> None:
        name = simple.name
        for assignment in simple.assignments:
            self._assignment(assignment, name)
        if name is None:
            raise Doubt("the name of a command is not known beforehand")
        if name in ("rm", "mv", "rmdir"):
            self._cleaned |= {node.name for node in walk(simple) if isinstance(node, Expansion)}
        if name == "mktemp" and not self._temporary:
            raise Doubt("it leaves a file in /tmp")
        if name in (*self._functions, "echo", "printf", "set"):
            # The first of them may be an option of the command's own.
            has_option = (
                name not in self._functions
                and simple.words[1:2]
                and simple.words[1].sketch[:1] == "-"
            )
            self._mention(simple.words[2 if has_option else 1 :])
        if name and name not in self._functions:
            self._command([word.sketch for word in simple.words])

    def _command(self, argv: list[str]) -> None:
        name, words = argv[0], argv[1:]
        if name in ("bash", "sh"):
            self._nested_shell(name, words)
        elif name in COMMANDS and not name.startswith("__"):
            self._program(name, words)
        elif name in _PLAIN_BUILTINS:
            self._builtin(name, words)
        elif name in programs.BUILTINS or "/" in name or UNKNOWN in name:
            raise Doubt(f"what `{name[:60]}` will do is not known beforehand")
        else:
            raise Doubt(f"the shell lacks `{name[:60]}`")

    def _program(self, name: str, words: list[str]) -> None:
        args = COMMANDS[name].parse(name, words)
        needs = COMMANDS[name].needs(args)
        self._has_computed_word |= UNKNOWN in args.operands and name != "test"
        self._sleeps |= name == "sleep"
        self._uses_network |= needs.uses_network
        if needs.doubt:
            raise Doubt(f"{needs.doubt} (`{name}`)")
        if name == "which":
            self._lookup(args.operands)
        elif name == "printenv":
            self._read |= {*args.operands} or {"PATH"}
        elif name == "ln" and any(word.startswith("/") for word in args.operands):
            needs.paths += args.operands
        if name != "mktemp" or needs.changes != ["/tmp/tmp.XXXXXXXXXX"]:
            self._places.use(needs, name)
        for argv in filter(None, needs.runs):
            self._command(argv)

    def _lookup(self, names: list[str]) -> None:
        if not {*names} <= {*COMMANDS, *self._functions, *programs.BUILTINS, "if"}:
            raise Doubt("it asks what the container has installed")

    def _builtin(self, name: str, words: list[str]) -> None:
        flags = [word for word in words if word.startswith("-") and word != "-"]
        operands = [word for word in words if not word.startswith("-") or word == "-"]
        if name in ("cd", "pushd", "popd"):
            self._change_directory(name, operands)
        elif name == "[":
            self._program("test", words[:-1])
        elif name == "type" or (name == "command" and flags[:1] == ["-v"]):
            self._lookup(operands if flags or name == "command" else [""])
        elif name in ("command", "exec") and words:
            self._command(words)
        elif name in ("eval", "trap"):
            self._code(name, words)
        elif name in ("set", *syntax.DECLARERS):
            self._set_flags += "".join(flags).replace("o", "") * (name == "set")
            self._set_flags += "e" * ("errexit" in words) + "u" * ("nounset" in words)
            is_listing = not words if name == "set" else "-p" in flags and not operands
            if is_listing or words in (["-o"], ["+o"]):
                raise Doubt("it shows the container's environment")
        if name in ("read", "mapfile", "readarray", "getopts", "printf", *syntax.DECLARERS):
            self._assigned |= {*operands}

    def _change_directory(self, name: str, operands: list[str]) -> None:
        if name == "cd" and not operands:
            raise Doubt("it uses the container's home directory")
        self._places.enter(None if operands in (["-"], []) else operands[0])

    def _code(self, name: str, words: list[str]) -> None:
        if name == "trap" and not {*words[1:]} <= {"EXIT", "ERR", "0"}:
            raise Doubt("it handles signals")
        source = " ".join(words if name == "eval" else words[:1])
        if name == "eval" and UNKNOWN in source:
            raise Doubt("it runs code that is not known beforehand")
        if source != "-":
            self.run(source.replace(UNKNOWN, "$__unknown"))

    def _nested_shell(self, name: str, words: list[str]) -> None:
        _, source, operands = shell_arguments(COMMANDS[name].parse(name, words))
        if source is None or source.lstrip().startswith(UNKNOWN):
            raise Doubt("it runs a script that is not known beforehand")
        if name == "sh" and _NOT_IN_DASH.search(source):
            raise Doubt("the container's sh is not bash")
        self._values += operands
        with self._places.in_subshell():
            self.run(source.replace(UNKNOWN, "$__unknown"))


def _calculate(bc: Simple, before: Node | None) -> None:
    """bc's program comes on stdin, so it is known only where the script spells it out."""
    words = [redirect.target for redirect in bc.redirects if redirect.operator.startswith("<<")]
    if not words and isinstance(before, Simple) and before.name == "echo":
        words = before.words[1:]
    program = " ".join(word.sketch for word in words)
    if not program.strip(UNKNOWN) or len(program) > 200 or "^" in program.partition("^")[2]:
        raise Doubt("the program for `bc` is not known beforehand")
    Calculator().run(program.replace(UNKNOWN, "1"))
