"""NAME=value lines, as people paste them from a .env file.

python-dotenv would not do: it puts a line feed in "C:\\new", and halves the backslashes in single
quotes. Where the programs that read such files disagree, a note says which reading was taken.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from django import forms

_EXPANDED_CHARACTERS = 128 << 10
_QUOTED = r'"(?>(?:[^"\\]|\\.)*)"'
_END = r"[^\S\n]*+(?:\#[^\n]*+)?(?:\n|\Z)"
_WINDOWS_PATH = r"(?:[A-Za-z]:|\.\.?|%\w+%|\\\\[\w.$-]+)\\(?!\\)"
_BLANK = re.compile(rf"\ufeff?{_END}")
_NAME = re.compile(
    rf"""\ufeff?[^\S\n]*+(?:(?:export|declare\ -x)[^\S\n]++(?!=))?
    (?:(?P<quoted>{_QUOTED})[^\S\n]*+|(?P<plain>[^=\n]*+))=""",
    re.VERBOSE,
)
_VALUE = re.compile(
    rf"""[^\S\n]*+'(?P<single>[^']*+)'{_END}
    |[^\S\n]*+"(?P<windows>{_WINDOWS_PATH}[^"\n]*+)"{_END}
    |[^\S\n]*+(?P<double>{_QUOTED}){_END}
    |(?![^\S\n]*+["'])(?P<plain>[^\n]*+)\n?""",
    re.VERBOSE | re.DOTALL,
)
_REFERENCE = re.compile(r"\$\{(\w+)\}")
_ESCAPE = re.compile(rf"\\(u[0-9a-fA-F]{{4}}|.)|{_REFERENCE.pattern}", re.DOTALL)
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "\\": "\\", "$": "$"}
_ESCAPES = {character: f"\\{escape}" for escape, character in _ESCAPED.items()}
_PLAIN_NAME = re.compile(r"(?![\"#]|export |declare )[^=]+")
_PLAIN_VALUE = re.compile(r"(?![\"'`\u201c\u2018])[^$#]*")


@dataclass
class Reading:
    """The notes hold names and never values, which may be secret."""

    pairs: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _line: int = 1
    _name: str = ""
    _expanded: int = 0

    def _note(self, text: str) -> None:
        if (note := f"{self._name[:64]}: {text}") not in self.notes[-5:]:
            self.notes.append(note)

    def _refusal(self, text: str) -> forms.ValidationError:
        return forms.ValidationError(f"Line {self._line} {text}")

    def read(self, typed: str) -> "Reading":
        text, at = re.sub("\r\n?", "\n", typed), 0
        while at < len(text):
            end = blank.end() if (blank := _BLANK.match(text, at)) else self._pair(text, at)
            self._line, at = self._line + text.count("\n", at, end), end
        return self

    def _pair(self, text: str, at: int) -> int:
        if not (start := _NAME.match(text, at)):
            raise self._refusal("has no =. Write NAME=value.")
        name = self._double(start["quoted"]) if start["quoted"] else start["plain"].strip()
        if not name:
            raise self._refusal("has no name before its =.")
        self._name = name
        if not (found := _VALUE.match(text, start.end())):
            raise self._refusal("has a quote that is not closed, or text after the closing one.")
        if found["double"]:
            value = self._double(found["double"])
        elif found["plain"] is not None:
            value = self._plain(found["plain"])
        else:
            value = found["single"] or _REFERENCE.sub(self._referred, found["windows"] or "")
        if self.pairs.get(name, value) != value:
            self._note("the later of two lines was taken.")
        self.pairs[name] = value
        return found.end()

    def _plain(self, text: str) -> str:
        value, *comment = re.split(r"\s#", text, maxsplit=1)
        if comment and comment[0][:1].strip():
            self._note("the text from # on was taken for a comment.")
        if (value := value.strip()).startswith(("`", "\u201c", "\u2018")):
            self._note("its quotes were kept. Only straight ones are removed.")
        self._note_unexpanded(value)
        return _REFERENCE.sub(self._referred, value)

    def _double(self, quoted: str) -> str:
        text = quoted[1:-1]
        escapes = {one[1] for one in _ESCAPE.finditer(text) if one[1]}
        known = {one for one in escapes if one in _ESCAPED or len(one) > 1}
        if known and known != escapes:
            raise self._refusal(
                "has backslashes that may or may not be escapes. Use single quotes."
            )
        if known & {*"nrt"}:
            self._note(r"\n, \r or \t was read as a line break or a tab.")
        self._note_unexpanded(re.sub(r"\\.", "", text))
        value = _ESCAPE.sub(self._unescaped, text)
        with suppress(UnicodeError):  # Two escapes can be the halves of one character.
            value = value.encode("utf-16", "surrogatepass").decode("utf-16")
        return value

    def _unescaped(self, found: re.Match[str]) -> str:
        if not (escape := found[1]):
            return self._referred(found)
        return chr(int(escape[1:], 16)) if len(escape) > 1 else _ESCAPED.get(escape, found[0])

    def _referred(self, found: re.Match[str]) -> str:
        if (value := self.pairs.get(found[0][2:-1])) is None:
            self._note("${…} was kept as typed, since no line above sets that name.")
            return found[0]
        self._expanded += len(value)
        if self._expanded > _EXPANDED_CHARACTERS:
            raise self._refusal("makes the values too long with ${…}.")
        return value

    def _note_unexpanded(self, text: str) -> None:
        if re.search(r"\$[A-Za-z_({]", _REFERENCE.sub("", text)):
            self._note("$ was kept as typed. Only ${NAME} is replaced.")


def _escaped(text: str) -> str:
    parts = [_ESCAPES.get(one) or (one if one.isprintable() else _code_of(one)) for one in text]
    # Otherwise a line feed after C: would come back as a part of a Windows path.
    if re.match(_WINDOWS_PATH, "".join(parts)):
        parts[0] = _code_of(text[0])
    return f'"{"".join(parts)}"'


def _code_of(character: str) -> str:
    return f"\\u{ord(character):04x}" if character <= "\uffff" else json.dumps(character)[1:-1]


def _written(name: str, value: str) -> str:
    def is_plain(text: str, pattern: re.Pattern[str]) -> bool:
        return text.isprintable() and text == text.strip() and bool(pattern.fullmatch(text))

    if not is_plain(value, _PLAIN_VALUE):
        fits_single = "'" not in value and re.sub("[\n\t]", "", value).isprintable()
        value = f"'{value}'" if fits_single else _escaped(value)
    return f"{name if is_plain(name, _PLAIN_NAME) else _escaped(name)}={value}"


class Pairs(forms.CharField):
    """Shows a mapping as lines that read back as the same mapping."""

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return "\n".join(_written(*pair) for pair in value.items())

    def to_python(self, value: Any) -> Any:
        return value if isinstance(value, dict) else Reading().read(value or "").pairs
