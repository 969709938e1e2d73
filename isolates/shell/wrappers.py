"""The rewrites that put commands around a command. Each keeps what `$?` and `set -e` see."""

import re

from isolates.shell import codec, guards, hoisting, unsupported_syntax
from isolates.shell.edits import Edits, fresh_name
from isolates.shell.errors import Unsupported
from isolates.shell.nodes import Command, Compound, Node, Simple, Substitution, walk

_LEAVE_STDIN = (*"echo printf true false : break continue read local declare".split(), "")
_ERREXIT = re.compile(r"-[a-zA-Z]*e[a-zA-Z]*\b|errexit|\bERR\b")
# bashkit drops the status with which `set -e` ends an EXIT trap.
EXIT_TRAP = (
    "__s=$?; __o=$-; set +e; trap - ERR; ( [[ $__o == *e* ]] && set -e; (exit $__s) && :; ",
    "\nexit $__s ); exit $?",
)


def _status(value: str) -> str:
    """Returns code that sets $? without counting as a failure."""
    return f"(exit {value}) && :"


class Wrappers:
    def __init__(self, source: str, edits: Edits, functions: dict[str, Compound]) -> None:
        self._source, self._edits, self._functions = source, edits, functions
        self._guards = guards.Guards(source, edits)
        self._has_jobs = bool(re.search(r"(?<![&<>|])&(?![&>])", source))
        self._may_clobber = not re.search(r"\bset +-\w*C", source)
        self._reads_status = "$?" in source or "${?" in source
        self.may_exit_on_error = (
            "set" in source and bool(_ERREXIT.search(source))
        ) or "ERR" in source

    def around(self, command: Command, before: str, after: str = "") -> None:
        if re.search(r"\$\{?_\b", self._source[command.start : command.end]):
            raise Unsupported("$_ in this place")
        name = fresh_name()
        save, restore = (
            (f"{name}=$?; ", f"{_status('$' + name)}; ") if self._reads_status else ("", "")
        )
        self._edits.wrap(command, f"{{ {save}{before}{restore}", f"{after}; }}")

    def prepare(self, command: Command) -> tuple[str, str]:
        """Takes out of a command what must come before it. The result is for `around`."""
        hoists = hoisting.hoists(self._source, command)
        before, after = "".join(map(self._hoist, hoists)) + self._guards.of(command), ""
        runs_commands = any(
            isinstance(n, Substitution) for hoist in hoists for n in walk(hoist.part)
        )
        if runs_commands and isinstance(command, Simple) and not command.words:
            # An assignment has the status of its last substitution.
            before, after = f"__f=0; {before}", "; (exit $(($? ? $? : __f)))"
        if isinstance(command, Compound) and command.kind == "case" and self.may_exit_on_error:
            before, after = f"{before}__k=0; ", f"; {_status('$__k')}"
            for end in command.arm_ends:  # An arm that ends in a false && would end the script.
                self._edits.insert(end, "; __k=$?")
        if unsupported_syntax.holds_output(command, self._functions):
            paths, opening = self._open_first(command)
            before += paths + f"if {opening}; then " * bool(opening)
            after += "; else false; fi" * bool(opening)
        return before, after

    def _hoist(self, hoist: hoisting.Hoist) -> str:
        name, text = fresh_name(), self._edits.text(hoist.part)
        # Empty quotes end the name, in quotes or not.
        glued = f"${{{name}}}" if hoist.in_arithmetic else f'${name}""'
        self._edits.replace(hoist.part, glued if self._edits.is_glued(hoist.part) else f"${name}")
        guard = guards.replacement(f"${name}") * hoist.is_replacement
        return f"{name}=; {hoist.condition}{name}={text} || __f=$?; {guard}"

    def _open_first(self, command: Command) -> tuple[str, str]:
        """bashkit finds and opens the output files of a block only after the block has run."""
        # These are expanded before the files are opened, and may read them.
        words = [r.target for r in command.redirects if r.operator[0] == "<"]
        words += command.words if isinstance(command, Simple) else []
        is_safe = self._may_clobber and not any(w.has_effects or w.is_glob for w in words)
        # Another job may use the file meanwhile, in any order.
        hold, release = (codec.HOLD, codec.RELEASE) if is_safe and not self._has_jobs else ("", "")
        paths, openings, outputs = "", [], unsupported_syntax.output_files(command)
        for redirect in command.redirects:
            text = self._edits.text(redirect.target) if redirect.operator[:2] != "<<" else ""
            if any(redirect is output for output in outputs) and not redirect.target.is_glob:
                name = fresh_name()
                paths += f"{name}={text}; [[ ${name} == /* ]] || {name}=$PWD/${name}; "
                openings.append(f': {redirect.operator.lstrip("&")} "${name}"{hold}')
                self._edits.replace(redirect.target, f'"${name}"{release}')
            elif redirect.operator == "<" and outputs:
                openings.append(f": < {text}")
        return paths, " && ".join(openings) * is_safe

    def fill_stdin(self, command: Command) -> None:
        """The first of our commands to run would take the pipe for itself. Any builtin that might
        read its input makes bashkit hold all of it instead."""
        if any(_may_take_pipe(node, node is command) for node in walk(command)):
            self.around(command, guards.KEEP_STDIN)


def _may_take_pipe(node: Node, is_its_reader: bool) -> bool:
    if isinstance(node, Simple):
        return not is_its_reader and (node.name not in _LEAVE_STDIN or bool(node.redirects))
    return isinstance(node, Compound) and (node.kind == "[[" or bool(node.redirects))
