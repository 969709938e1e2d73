"""tr, which like GNU's works on bytes."""

import re
import string

from isolates.shell import codec, escapes
from isolates.shell.errors import Failure
from isolates.shell.process import Process
from isolates.shell.usage import Args, command, only_stdin

_CLASSES = {
    "alnum": string.ascii_letters + string.digits,
    "alpha": string.ascii_letters,
    "blank": " \t",
    "cntrl": "".join(map(chr, [*range(32), 127])),
    "digit": string.digits,
    "graph": "".join(map(chr, range(33, 127))),
    "lower": string.ascii_lowercase,
    "print": "".join(map(chr, range(32, 127))),
    "punct": string.punctuation,
    "space": string.whitespace,
    "upper": string.ascii_uppercase,
    "xdigit": string.hexdigits,
}
_ONE = rb"(\\[0-3]?[0-7]{1,2}|\\.|.)"
_ITEM = re.compile(rb"\[:(\w+):\]|(\[(?:\\?.\*[0-9]*|=.=)\])|%b(?:-%b)?" % (_ONE, _ONE), re.S)


def _byte(spelling: bytes) -> int:
    if len(spelling) > 1 and spelling[1] in b"01234567abfnrtv":
        return codec.raw(escapes.expand(spelling.decode()))[0]
    return spelling[-1]


def _members(args: Args, text: str) -> bytes:
    members = bytearray()
    for name, repeat, first, last in _ITEM.findall(codec.raw(text)):
        if repeat:
            raise args.lacks(codec.text(repeat))
        if name and name.decode() not in _CLASSES:
            raise Failure(f"invalid character class {name.decode()}")
        if name:
            members += bytes(sorted(_CLASSES[name.decode()].encode()))
        elif not (span := bytes(range(_byte(first), _byte(last or first) + 1))):
            raise Failure("the ends of a range are in reverse order")
        else:
            members += span
    return bytes(members)


@command("tr", "c|C|complement d|delete s|squeeze-repeats t", only_stdin, in_order=True)
async def tr(p: Process) -> None:
    args, table = p.args, None
    counts = (1 + ("s" in args),) if "d" in args else (1, 2) if "s" in args else (2,)
    if len(args.operands) not in counts:
        raise Failure("the number of sets does not fit the options")
    sets = [_members(args, text) for text in args.operands]
    if "c" in args:
        sets[0] = bytes(range(256)).translate(None, sets[0])
    if len(sets) == 2 and "d" not in p.args:
        source, target = sets[0][: len(sets[1])] if "t" in p.args else sets[0], sets[1]
        if source and not target:
            raise Failure("the second set must not be empty")
        padded = target.ljust(len(source), target[-1:] or b" ")
        table = bytes.maketrans(source, padded[: len(source)])
    squeezed = sets[-1] if "s" in p.args else b""
    runs = re.compile(b"([%b])\\1+" % b"".join(b"\\x%02x" % byte for byte in squeezed or b"x"))
    last = b""
    async for chunk in p.chunks("-"):
        chunk = chunk.translate(table, sets[0] if "d" in p.args else b"")
        if squeezed:
            chunk = runs.sub(rb"\1", last + chunk)[len(last) :]
            last = chunk[-1:] or last
        p.write(chunk)
