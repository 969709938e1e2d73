"""Reads one word of a script: its quotes, expansions and substitutions."""

import re
from abc import ABC, abstractmethod
from typing import NoReturn

from isolates.shell import escapes
from isolates.shell.errors import Unsupported
from isolates.shell.nodes import Expansion, Part, Script, Substitution, Text, Word

_BARE = re.compile(r"""[^ \t\n|&;<>()'"\\$`]+""")
_REGEX = re.compile(r"""[^ \t\n&;()'"\\$`]+""")
_GROUPED = re.compile(r"""[^()'"\\$`]+""")
_IN_QUOTES = re.compile(r'[^"\\$`]+')
_IN_HEREDOC = re.compile(r"[^\\$`]+")
_OPERAND = re.compile(r"""[^}'"\\$`]+""")
_PATTERN = re.compile(r"""[^}/'"\\$`]+""")
_SUBSCRIPT = re.compile(r"""[^\[\]'"\\$`]+""")
_ANSI = re.compile(r"\$'((?:[^'\\]|\\.)*)'", re.S)
_BACKTICKS = re.compile(r"`((?:[^`\\]|\\[^$`\\\"])*)`", re.S)
_NAME = re.compile(r"\$([A-Za-z_]\w*|[0-9@*#?$!-])", re.A)
_BRACED = re.compile(r"\$\{([#!](?=[\w@*#?$!-]))?([A-Za-z_]\w*|[0-9]+|[@*#?$!-])", re.A)
_OPERATOR = re.compile(r":?[-=?+]|##?|%%?|/[/#%]?|\^\^?|,,?|:|@[QULu]?|\*|(?=\})")


class WordReader(ABC):
    def __init__(self, source: str, max_parts: int) -> None:
        self._parts_left = max_parts
        self.source = source
        self.at = 0
        self.limit = len(source)

    @abstractmethod
    def script(self, *closers: str) -> Script: ...

    def fail(self) -> NoReturn:
        line = self.source.count("\n", 0, self.at) + 1
        near = self.source[self.at : self.at + 20].split("\n")[0]
        where = f"near `{near}`" if near else "at its end"
        raise Unsupported(f"the syntax of line {line} {where}, which may be a syntax error")

    def sees(self, *texts: str) -> bool:
        return self.source.startswith(texts, self.at, self.limit)

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.source, self.at, self.limit):
            self.at = found.end()
        return found

    def expect(self, text: str) -> None:
        if not self.sees(text):
            self.fail()
        self.at += len(text)

    def _goes_on(self) -> bool:
        self._parts_left -= 1
        if self._parts_left < 0:
            raise Unsupported("the time to check a script of this length")
        return self.at < self.limit

    def word(self, plain: re.Pattern[str] = _BARE, in_quotes: bool = False) -> Word:
        """`plain` matches the characters that neither end the word nor mean anything."""
        word = Word(start=self.at)
        while self._goes_on():
            start = self.at
            if found := self.take(plain):
                word.parts.append(Text(found[0], start=start, end=self.at))
            elif self.sees('"', '$"'):
                self.at = self.source.index('"', start) + 1
                word.parts += self._quoted(_IN_QUOTES, '"$`\\') or [Text("", '"', start=start)]
                self.expect('"')
            elif self.sees("'", "$'", "\\"):
                word.parts += self._escaped()
            elif self.sees("$", "`"):
                word.parts.append(self._expansion(in_quotes))
            elif plain is _BARE and self.sees("<(", ">("):
                word.parts.append(self._substitution(False))
            elif self.sees("(") and self._opens_group(plain, word):
                word.parts += self._group("(", ")", _GROUPED)
            elif self.sees("[") and plain is _SUBSCRIPT:
                word.parts += self._group("[", "]", _SUBSCRIPT)
            else:
                break
        word.end = self.at
        return word

    def regex(self) -> Word:
        return self.word(_REGEX)

    def heredoc(self, end: int) -> Word:
        outer, self.limit, start = self.limit, end, self.at
        word = Word(self._quoted(_IN_HEREDOC, "$`\\"), start=start, end=end)
        self.limit = outer
        return word

    def subscript(self) -> Word:
        self.expect("[")
        word = self.word(_SUBSCRIPT)
        self.expect("]")
        return word

    def arithmetic(self) -> Word:
        self.expect("((")
        word = self.word(_GROUPED)
        self.expect("))")
        return word

    def _opens_group(self, plain: re.Pattern[str], word: Word) -> bool:
        is_extglob = plain is _BARE and Word(word.parts[-1:], start=0).bare.endswith(tuple("?*+@!"))
        return is_extglob or plain in (_REGEX, _GROUPED)

    def _group(self, opener: str, closer: str, plain: re.Pattern[str]) -> list[Part]:
        start = self.at
        self.expect(opener)
        inner = self.word(plain).parts
        self.expect(closer)
        return [Text(opener, start=start), *inner, Text(closer, start=self.at - 1)]

    def _escaped(self) -> list[Part]:
        start = self.at
        if self.sees("\\"):
            self.at = min(start + 2, self.limit)
            value = self.source[start + 1 : self.at] or "\\"
            return [] if value == "\n" else [Text(value, "\\", start=start, end=self.at)]
        if found := self.take(_ANSI):
            return [Text(escapes.ansi_c(found[1]), "$'", start=start, end=self.at)]
        end = self.source.find("'", start + 1, self.limit)
        if end < 0 or self.sees("$"):
            self.fail()
        self.at = end + 1
        return [Text(self.source[start + 1 : end], "'", start=start, end=self.at)]

    def _quoted(self, plain: re.Pattern[str], escapable: str) -> list[Part]:
        parts: list[Part] = []
        while self._goes_on():
            start = self.at
            if found := self.take(plain):
                parts.append(Text(found[0], '"', start=start, end=self.at))
            elif self.sees("\\"):
                self.at = min(start + 2, self.limit)
                following = self.source[start + 1 : self.at]
                value = following if following and following in escapable else "\\" + following
                parts.append(
                    Text("" if following == "\n" else value, '"', start=start, end=self.at)
                )
            elif self.sees("$", "`"):
                parts.append(self._expansion(True))
            else:
                break
        return parts

    def _expansion(self, quoted: bool) -> Part:
        start = self.at
        if self.sees("$(("):
            self.at += 1
            return Expansion("", "", [self.arithmetic()], quoted, start=start, end=self.at)
        if self.sees("$("):
            return self._substitution(quoted)
        if self.sees("`"):
            return self._backticks(quoted)
        if self.sees("${", "$["):
            return self._braced(quoted)
        if found := self.take(_NAME):
            return Expansion(found[1], "", [], quoted, start=start, end=self.at)
        self.at += 1
        return Text("$", '"' if quoted else "", start=start, end=self.at)

    def _substitution(self, quoted: bool) -> Substitution:
        start = self.at
        self.at += 2
        body = self.script(")")
        self.expect(")")
        return Substitution(self.source[start : start + 2], body, quoted, start=start, end=self.at)

    def _backticks(self, quoted: bool) -> Substitution:
        found = _BACKTICKS.match(self.source, self.at, self.limit) or self.fail()
        outer, (self.at, self.limit) = self.limit, found.span(1)
        body = self.script()
        self.at, self.limit = found.end(), outer
        return Substitution("`", body, quoted, start=found.start(), end=self.at)

    def _braced(self, quoted: bool) -> Expansion:
        start = self.at
        head = self.take(_BRACED) or self.fail()
        operands = [self.subscript()] if self.sees("[") else []
        operator = (self.take(_OPERATOR) or self.fail())[0]
        if operator.startswith("/"):
            operands.append(self.word(_PATTERN, quoted))
            self.at += self.sees("/")
        operands.append(self.word(_OPERAND, quoted))
        self.expect("}")
        operator = f"({head[1]}){operator}" if head[1] else operator
        return Expansion(head[2], operator, operands, quoted, start=start, end=self.at)
