"""What the shell checks while it tries a script of the allowlist in place of the container.

Such a script has no network and no /tmp, and its output is held back, so an attempt can be dropped
whole. To raise Unsupported here costs only time: the container then runs the script instead.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from isolates.shell import allowlist, codec, syntax
from isolates.shell.edits import Edits
from isolates.shell.errors import Unsupported
from isolates.shell.link import Files
from isolates.shell.nodes import Simple


def error_message(data: bytes) -> Unsupported:
    """Any error ends an attempt, since its words, status and partial work must all be GNU's."""
    said = data.decode(errors="replace").strip().partition("\n")[0][:120]
    return Unsupported(f"the real wording of an error ({said})")


def with_guards(source: str) -> str:
    """Stops the script from hiding errors, and puts `__apart` before each output to a file."""
    edits = Edits(source)
    for pipeline in syntax.parse(source):
        simples = [command for command in pipeline.commands if isinstance(command, Simple)]
        for redirect in (r for simple in simples for r in simple.redirects if r.descriptor == 2):
            edits.replace(redirect, "")
        if guard := _guard(edits, simples):
            edits.insert(pipeline.start, f"{{ {guard}; ")
            edits.insert(simples[-1].end, "; }")
    return codec.word_out(edits.span(0, len(source)))


def _guard(edits: Edits, simples: list[Simple]) -> str:
    outputs = allowlist.outputs(simples[-1])
    readers = [simple for simple in simples if simple.name not in ("echo", "printf", "tee")]
    inputs = [word for simple in readers for word in simple.words[1:]]
    inputs += [r.target for simple in simples for r in simple.redirects if r.operator == "<"]
    walks = any(simple.name in ("ls", "find", "grep") and _walks(simple) for simple in readers)
    if not (outputs and (inputs or walks or outputs[1:])):
        return ""
    words = [*map(edits.text, outputs + inputs)] + ["."] * walks
    return f"__apart {len(outputs)} {' '.join(words)} </dev/null"


def _walks(simple: Simple) -> bool:
    """Returns whether the command names no path, and so walks the working directory."""
    words = [word.text for word in simple.words[1:]]
    args = allowlist.arguments(simple.name or "", words)
    if args.name == "grep":
        return "r" in args and len(args.operands) == ("e" not in args)
    return not args.operands or args.operands[0][0] in "-!"


@contextmanager
def in_one_directory(files: Files) -> Iterator[None]:
    """bash stays in a directory that is moved or replaced, and the shell only knows its path."""
    before = files.stat(".").ino
    yield
    if not (after := files.try_stat(".")) or after.ino != before:
        raise Unsupported("a way to stay in a directory that has gone")
