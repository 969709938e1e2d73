"""The scripts that `auto` tries in the shell: plain file work, whose answer is known to be bash's.

This is an allowlist because a list of doubts is wrong about all that it has not thought of.
Whatever is not listed raises Unsupported. The check runs in the web process on untrusted text, so
it only reads, in linear time. `attempt` has the checks that need the files.
"""

import fnmatch
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

import regex

from isolates.shell import syntax
from isolates.shell.errors import Unsupported
from isolates.shell.nodes import Pipeline, Redirect, Simple, Word
from isolates.shell.usage import Args, Options

_MAX_PARTS = 2000
_MAX_ARGUMENT_CHARACTERS = 30_000  # Linux refuses one of 128 KiB, and a character has 4 bytes.
_MAX_PATTERN_LENGTH = 500

_WORD = regex.compile(
    r"""(?:[\w./+,:@%=^*?-]++ | '[^']*+' | \\[ -/:-@]
        | "(?:[^"\\$`]++ | \\[^\n] | \$(?="))*+" )++ | [\[\]!]""",
    regex.X,
)
_REDIRECT = regex.compile(r"(?:<|>>?) *+[^<>&|].*|2>&1|2> ?/dev/null", regex.S)
_HEREDOC = regex.compile(r"""<< ?(['"])\w+\1""", regex.A)
_GAP = regex.compile(r"[ \t]*+\|[ \t\n]*+")
_FORMAT = regex.compile(r"(?!-)(?:[^%\\]|%[s%]|\\[nt\\])*+")

# For these regular expressions, backtracking finds the match that POSIX asks for.
_CLASS = r"\[:(?:alnum|alpha|digit|space):\]"
_BRACKET = rf"""\[\^?+(?:{_CLASS}|a-z|A-Z|0-9|[A-Za-z0-9_ .,;=/"'()])++-?\]"""
_COMMON = rf"{_BRACKET}|\\[.*\[\]^$\\sw]|[^\\\[\]*^$(){{}}+?|\x00-\x1f]"
_BASIC = rf"(?:{_COMMON}|[(){{}}+?|])\*?+"
_EXTENDED = rf"(?:{_COMMON}|\\[(){{}}+?|])[*+]?+"
_SEQUENCES = {
    False: rf"\^?+(?:{_BASIC}|\\\((?:{_BASIC})++\\\))*+\$?+",
    True: rf"\^?+(?:{_EXTENDED}|\((?:{_EXTENDED})++\))*+\$?+",
}
# grep only asks whether a line matches, so it may also have choices.
_CHOICE = rf"\((?:{_EXTENDED})++(?:\|(?:{_EXTENDED})++)*+\)"
_BRANCH = rf"(?=[^|])\^?+(?:(?:{_EXTENDED})|{_CHOICE})*+\$?+"
_SEARCHES = {
    False: rf"(?!\\\|){_SEQUENCES[False]}(?:\\\|(?!\\\||\Z){_SEQUENCES[False]})*+",
    True: rf"{_BRANCH}(?:\|{_BRANCH})*+",
}
_LINE = r"[1-9][0-9]{0,8}"
_ADDRESS = rf"(?:{_LINE}|\$|/(?:[^/\\\n]|\\[^/\n])++/)"
_SED = regex.compile(
    rf"""\ *+(?P<addresses>{_ADDRESS}(?:,{_ADDRESS})?+)?+
    (?: [pd] | s(?P<mark>[/|\#]) (?P<pattern>(?:(?!(?P=mark))(?:[^\\\n]|\\(?!(?P=mark)).))++)
        (?P=mark) (?:(?!(?P=mark))(?:[^\\\n]|\\[1-9&\\nt]))*+ (?P=mark) g?p? )
    (?:;(?!\ *\Z)|\Z)""",
    regex.X,
)
_FIND_TEST = regex.compile(r"(?:(?:!|-not)\0)?(?:-(?:name|path)\0[\w ./*?-]++|-type\0[fdl])\0")
_FIND = regex.compile(
    r"(?:[^-!(),\0][^\0]*+\0)*+(?:-m(?:ax|in)depth\0[0-9]{1,3}\0)*+"
    rf"(?:{_FIND_TEST.pattern}(?:-o\0{_FIND_TEST.pattern})*+)*+"
)


def _has_operands(args: Args) -> bool:
    return bool(args.operands)


def _head_or_tail(args: Args) -> bool:
    is_old_form = any(word[:1] == "-" and word[1:].isdigit() for word in args.typed)
    is_first_of_two = args.typed[:1] == [f"-{args.get('n')}"] and len(args.typed) <= 2
    has_sign = any(word.startswith("+") for word in args.operands)
    return len(args.given) <= 1 and not has_sign and (is_first_of_two or not is_old_form)


def _is_pattern(grammar: str, text: str) -> bool:
    return 0 < len(text) <= _MAX_PATTERN_LENGTH and bool(regex.fullmatch(grammar, text))


def _patterns(args: Args) -> list[str]:
    return args.all("e") or args.operands[:1]


def _grep(args: Args) -> bool:
    grammar = r"[^\x00-\x1f]+" if "F" in args else _SEARCHES["E" in args]
    grammar = "[A-Za-z0-9_]+" if "w" in args else grammar
    has_context = args.has("A", "B", "C")
    return (
        bool(_patterns(args))
        and all(_is_pattern(grammar, text) for text in _patterns(args))
        and ("i" not in args or "".join(_patterns(args)).isascii())
        and all(sum(map(args.has, rivals)) <= 1 for rivals in ("EF", "clq", "wx", "hH"))
        and not (has_context and args.has("r", "c", "l", "q"))
        and ("r" in args or not args.has("include", "exclude-dir"))
    )


def _sed(args: Args) -> bool:
    for script in _patterns(args):
        at = 0
        while at < len(script) <= _MAX_PATTERN_LENGTH and (found := _SED.match(script, at)):
            texts = [*regex.findall("/([^/]+)/", found["addresses"] or ""), found["pattern"] or "x"]
            if not all(_is_pattern(_SEQUENCES["E" in args], text) for text in texts):
                return False
            at = found.end()
        if at < max(len(script), 1):
            return False
    return bool(_patterns(args))


def _tr(args: Args) -> bool:
    members = r"(?:a-z|A-Z|0-9|\\[nrt]|[A-Za-z0-9_ .,:;/])++"
    return all(_is_pattern(members, text) for text in args.operands)


def _chmod(args: Args) -> bool:
    return bool(regex.fullmatch(r"[0-7]{3}|[ugoa]?\+[rwx]{1,3}", "".join(args.operands[:1])))


@dataclass(frozen=True)
class _Rule:
    options: Options
    values: dict[str, str] = field(default_factory=dict)  # Each option's value must match these.
    accepts: Callable[[Args], bool] = lambda args: True


_COUNT = "[0-9]{1,9}"
_NAMES = r"[\w.*-]+"
_RULES = {
    "cat": _Rule(Options("n")),
    "head": _Rule(Options("n= c=", "n"), {"n": _LINE, "c": _LINE}, _head_or_tail),
    "tail": _Rule(Options("n= c=", "n"), {"n": rf"\+?{_LINE}", "c": _LINE}, _head_or_tail),
    "wc": _Rule(Options("l w c")),
    "grep": _Rule(
        Options("E F e= i v w x c l q n h H r A= B= C= include= exclude-dir="),
        dict.fromkeys("ABC", _COUNT) | {"e": ".+", "include": _NAMES, "exclude-dir": _NAMES},
        _grep,
    ),
    "sed": _Rule(Options("n E e= i?"), {"e": ".+"}, _sed),
    "sort": _Rule(Options("r n u k= t="), {"k": "[1-9](,[1-9])?", "t": "[,:; ]"}),
    "uniq": _Rule(Options("c d u"), accepts=lambda args: len(args.operands) <= 1),
    "cut": _Rule(
        Options("d= f= c="),
        dict.fromkeys("fc", "[1-9][0-9]?(-|-[1-9][0-9]?|(,[1-9][0-9]?)*)") | {"d": "[ -~]"},
    ),
    "tr": _Rule(Options("d s", in_order=True), accepts=_tr),
    "sha256sum": _Rule(Options("")),
    "ls": _Rule(Options("1 a A d p R")),
    "tee": _Rule(Options("a")),
    "mkdir": _Rule(Options("p"), accepts=_has_operands),
    "rmdir": _Rule(Options(""), accepts=_has_operands),
    "touch": _Rule(Options(""), accepts=_has_operands),
    "rm": _Rule(Options("r f"), accepts=_has_operands),
    "cp": _Rule(Options("r"), accepts=_has_operands),
    "mv": _Rule(Options(""), accepts=_has_operands),
    "ln": _Rule(Options("s"), accepts=lambda args: "s" in args and len(args.operands) == 2),
    "chmod": _Rule(Options(""), accepts=_chmod),
}
_REPEATABLE = ("e", "k", "include", "exclude-dir")
_WRITERS = ("mkdir", "rmdir", "touch", "rm", "cp", "mv", "ln", "chmod")
_BUILTINS = ("echo", "printf", "pwd", "cd", "true", "false", ":")


def _unlisted(what: str) -> Unsupported:
    return Unsupported(what[:80].replace("\0", "..."))


def arguments(name: str, words: list[str]) -> Args:
    """Checks one command. It is checked again once its globs have been expanded."""
    if sum(map(len, words)) > _MAX_ARGUMENT_CHARACTERS:
        raise _unlisted(f"`{name}` with such long arguments")
    args, text = Args(name, operands=words), "".join(f"{word}\0" for word in words)
    if name == "find":
        is_listed = bool(_FIND.fullmatch(text))
    elif name in ("test", "["):
        closer = "\\]\0" * (name == "[")
        is_listed = bool(regex.fullmatch(f"(?:!\0)?-[efdsL]\0[^-!()=<>\0][^\0]*\0{closer}", text))
    elif rule := _RULES.get(name):
        args = rule.options.parse(name, words)
        once = [option for option, _ in args.given if option not in _REPEATABLE]
        is_listed = (
            all(regex.fullmatch(rule.values.get(option, ""), value) for option, value in args.given)
            and len(once) == len({*once})
            and rule.accepts(args)
        )
    else:
        raise _unlisted(f"`{name}`")
    if not is_listed or any(word in ("", "-") or word[:5] == "/dev/" for word in args.operands):
        raise _unlisted(f"`{' '.join([name, *words])[:70]}`")
    return args


def changes_files(args: Args) -> bool:
    return args.name in _WRITERS or (args.name == "sed" and "i" in args)


def needs_ascii(args: Args) -> bool:
    """Returns whether the command asks what a letter or a space is. Beyond ASCII, the container's C
    library may answer differently from the shell."""
    has_class = any(regex.search(r"\[:|\\[sw]", text) for text in _patterns(args))
    return args.name == "wc" or has_class or (args.name == "grep" and args.has("i", "w"))


def _is_plain_path(word: Word) -> bool:
    """bashkit follows globs and redirections itself, by their spelling, so they must be plain."""
    path = word.text.removeprefix("/workspace/").removeprefix("./")
    return word.text == "/workspace" or not {"", ".", ".."} & {*path.split("/")}


def _check_word(source: str, word: Word) -> None:
    if not _WORD.fullmatch(source, word.start, word.end):
        raise _unlisted(f"`{source[word.start : word.end][:60]}`")
    if word.is_glob and not (
        _is_plain_path(word) and regex.fullmatch(r"[\w./*?-]{1,200}", source[word.start : word.end])
    ):
        raise _unlisted(f"the glob `{word.text[:60]}`")


def _check_redirect(source: str, redirect: Redirect) -> None:
    text, target = source[redirect.start : redirect.end], redirect.target
    if source[max(redirect.start - 4, 0) : redirect.start].isdigit():
        raise _unlisted("a descriptor with a long number")
    if _HEREDOC.fullmatch(text):
        return
    _check_word(source, target)
    is_plain = target.text == "/dev/null" or (_is_plain_path(target) and not target.is_glob)
    if not (_REDIRECT.fullmatch(text) and is_plain):
        raise _unlisted(f"the redirection `{text[:60]}`")


def _is_plain_builtin(simple: Simple) -> bool:
    words = simple.words[1:]
    if simple.name == "cd":
        is_plain = len(words) == 1 and words[0].literal and _is_plain_path(words[0])
        return bool(is_plain) and words[0].text[0] != "-" and not simple.redirects
    if simple.name == "printf":
        return bool(words and words[0].literal and _FORMAT.fullmatch(words[0].text))
    if simple.name != "echo":
        return not words
    # The first word, after any -n, must not be an option or a glob that could give one.
    words = words[bool(words) and words[0].literal == "-n" :]
    return not words or not regex.fullmatch(r"[-*?][-*?neE]*", words[0].text)


def _command(source: str, simple: Simple) -> Args:
    if simple.assignments or not simple.name or simple.words[0].bare != simple.name:
        raise _unlisted(f"`{source[simple.start : simple.end][:60]}`")
    name, words = simple.name, [word.text for word in simple.words[1:]]
    if name not in (*_BUILTINS, *_RULES, "find", "test", "["):
        raise _unlisted(f"`{name}`")
    for word in simple.words:
        _check_word(source, word)
    for redirect in simple.redirects:
        _check_redirect(source, redirect)
    streams = [redirect.descriptor or redirect.operator[0] for redirect in simple.redirects]
    # `wc` pads its numbers by whether bash has made a pipe or a file of a here-document.
    counts_document = name == "wc" and any(r.operator == "<<" for r in simple.redirects)
    if len(streams) > len({*streams}) or counts_document:
        raise _unlisted(f"these redirections of `{name}`")
    if name not in _BUILTINS:
        return arguments(name, words)
    if not _is_plain_builtin(simple):
        raise _unlisted(f"`{' '.join([name, *words])[:70]}`")
    return Args(name)


def outputs(simple: Simple) -> list[Word]:
    """Returns the files that get a command's output."""
    words = [r.target for r in simple.redirects if r.writes_file and r.target.text != "/dev/null"]
    named = [word for word in simple.words[1:] if word.text not in ("-a", "--")]
    return words + named * (simple.name == "tee")


def _ignores_order(commands: list[Args]) -> bool:
    """Returns whether these commands give one answer for any order of their input lines."""
    for args in commands:
        if args.name == "wc" or (args.name == "sort" and not ("u" in args and args.has("n", "k"))):
            return True
        if args.name not in ("cut", "grep") or args.has("n", "A", "B", "C"):
            break
    return False


def _check_pipeline(source: str, pipeline: Pipeline) -> bool:
    """Returns whether it may change files."""
    simples = [command for command in pipeline.commands if isinstance(command, Simple)]
    if len(simples) < len(pipeline.commands):
        raise _unlisted("blocks, loops and functions")
    is_plain = all(_GAP.fullmatch(source, a.end, b.start) for a, b in pairwise(simples))
    if pipeline.in_background or pipeline.start != simples[0].start or not is_plain:
        raise _unlisted("`&`, `|&`, `!` and `time`")
    commands = [_command(source, simple) for simple in simples]
    written = outputs(simples[-1])
    for index, (simple, args) in enumerate(zip(simples, commands, strict=True)):
        # The commands of a pipeline run side by side, and one that is not read may be cut short.
        acts = changes_files(args) or args.name == "cd"
        is_piped = len(simples) > 1
        if (acts and (is_piped or written)) or (simple is not simples[-1] and outputs(simple)):
            raise _unlisted(f"`{args.name}` in this place")
        if index and (args.name in _BUILTINS or any(r.is_stdin for r in simple.redirects)):
            raise _unlisted(f"`{args.name}` in this place")
        walks = args.name == "find" or (args.name == "grep" and "r" in args and "q" not in args)
        if walks and not _ignores_order(commands[index + 1 :]):
            raise _unlisted(f"`{args.name}` in the disk's order, with no `sort` or `wc` after it")
    globs = [word.text for simple in simples for word in simple.words if word.is_glob]
    if len(written) > 4 or any(word.is_glob or len(word.text) > 4096 for word in written):
        raise _unlisted("these outputs")
    for name in (word.text.rpartition("/")[2] for word in written):
        if any(fnmatch.fnmatchcase(name, glob.rpartition("/")[2]) for glob in globs):
            raise _unlisted(f"a glob that may match the output {name}")
    return bool(written) or any(map(changes_files, commands))


def check(source: str) -> bool:
    """Returns whether the script may change files."""
    if regex.search(r"[\x00-\x08\x0b-\x1f\x7f\ufffd]", source):
        raise _unlisted("control characters")
    changes = [_check_pipeline(source, pipeline) for pipeline in syntax.parse(source, _MAX_PARTS)]
    return any(changes)
