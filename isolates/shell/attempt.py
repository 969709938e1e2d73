"""What the shell checks while it tries a script of the allowlist in place of the container.

Such a script has no network and no /tmp, and its output is held back, so an attempt can be dropped
whole. To raise Unsupported here costs only time: the container then runs the script instead.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from isolates.shell import allowlist
from isolates.shell.errors import FileError, Unsupported
from isolates.shell.link import Files
from isolates.shell.nodes import Pipeline, Simple


def error_message(data: bytes) -> Unsupported:
    """Any error ends an attempt, since its words, status and partial work must all be GNU's."""
    said = data.decode(errors="replace").strip().partition("\n")[0][:120]
    return Unsupported(f"the real wording of an error ({said})")


def with_guards(source: str) -> str:
    """Stops the script from hiding errors, and puts `__apart` before each output to a file."""
    edits: list[tuple[int, int, str]] = []
    for pipeline in allowlist.parse(source):
        simples = [command for command in pipeline.commands if isinstance(command, Simple)]
        edits += [(r.start, r.end, "") for s in simples for r in s.redirects if r.descriptor == 2]
        edits += _guard(source, pipeline, simples)
    pieces, at = [], 0
    for start, end, text in sorted(edits):
        pieces += [source[at:start], text]
        at = end
    return "".join(pieces) + source[at:]


def _guard(source: str, pipeline: Pipeline, simples: list[Simple]) -> list[tuple[int, int, str]]:
    outputs = allowlist.outputs(simples[-1])
    readers = [simple for simple in simples if simple.name not in ("echo", "printf", "tee")]
    inputs = [word for simple in readers for word in simple.words[1:]]
    inputs += [r.target for simple in simples for r in simple.redirects if r.operator == "<"]
    walks = any(simple.name in ("ls", "find", "grep") and _walks(simple) for simple in readers)
    if not (outputs and (inputs or walks or outputs[1:])):
        return []
    words = [source[word.start : word.end] for word in outputs + inputs] + ["."] * walks
    check = f"{{ __apart {len(outputs)} {' '.join(words)} </dev/null; "
    return [(pipeline.start, pipeline.start, check), (simples[-1].end, simples[-1].end, "; }")]


def _walks(simple: Simple) -> bool:
    """Returns whether the command names no path, and so walks the working directory."""
    words = [word.text for word in simple.words[1:]]
    args = allowlist.arguments(simple.name or "", words)
    if args.name == "grep":
        return "r" in args and len(args.operands) == ("e" not in args)
    return not args.operands or args.operands[0][0] in "-!"


def require_apart(files: Files, words: list[str]) -> None:
    """What a pipeline sees of a file that it also writes depends on timing. The first word is
    the number of outputs, which come next. Any other word may name an input."""
    count, paths = int(words[0]), words[1:]
    outputs: list[str] = []
    for index, path in enumerate(paths):
        # A word that is no path, such as a pattern, may lead anywhere.
        with suppress(FileError, *[Unsupported] * (index >= count)):
            real = files.call("realpath", path)
            if any(f"{output}/".startswith(f"{real.rstrip('/')}/") for output in outputs):
                break
            if index < count and (found := files.try_stat(real)) and found.links > 1:
                break
            outputs += [real] * (index < count)
    else:
        return
    raise Unsupported("the timing of a pipeline that may read what it writes")


@contextmanager
def in_one_directory(files: Files) -> Iterator[None]:
    """bash stays in a directory that is moved or replaced, and the shell only knows its path."""
    before = files.stat(".").ino
    yield
    if not (after := files.try_stat(".")) or after.ino != before:
        raise Unsupported("a way to stay in a directory that has gone")
