"""Parses the bash that agents commonly write, and refuses the rest.

bashkit parses the script again to run it, but its analysis gives no words, redirections or
positions. With those, `allowlist` decides where a script runs, `rewrites` and `wrappers` respell
what bashkit gets wrong, `unsupported_syntax` refuses what cannot be respelled, and `guards` refuses
what depends on values.
"""

import re

from isolates.shell.errors import Unsupported
from isolates.shell.nodes import (
    Assignment,
    Command,
    Compound,
    Pipeline,
    Redirect,
    Script,
    Simple,
    Text,
    Word,
)
from isolates.shell.words import WordReader

DECLARERS = ("declare", "typeset", "local", "export", "readonly")

_BLANK = re.compile(r"(?:[ \t]|\\\n)*(?:#[^\n]*)?")
_KEYWORD = re.compile(
    r"(?:if|then|elif|else|fi|for|while|until|do|done|case|esac|in|function|select|coproc|time"
    r"|\{|\}|!|\[\[|\]\])(?=[ \t\n;&|<>()]|\Z)"
)
_REDIRECT = re.compile(r"([0-9]{1,3})?(<<<|<<-|<<|<&|<>|>&|>>|>\||[<>](?!\())|(&>>|&>)")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(?=\+?=|\[[^ ]*\]\+?=|\[[^]]*\]\+?=)", re.A)
_EQUALS = re.compile(r"\+?=")
_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.A)
_FUNCTION = re.compile(r"([\w.:-]+)[ \t]*\([ \t]*\)|function[ \t]+([\w.:-]+)(?:[ \t]*\([ \t]*\))?")
_CASE_END = re.compile(r";;&|;;|;&")
_TEST_OPERATOR = re.compile(r"&&|\|\||[()<>]")
_PIPE = re.compile(r"\|&|\|(?!\|)")


def parse(source: str, max_parts: int = 1 << 30) -> Script:
    """`max_parts` bounds the work, by the number of pieces that words are made of."""
    parser = _Parser(source, max_parts)
    try:
        script = parser.script()
    except RecursionError:
        raise Unsupported("room for a script that is nested this deep") from None
    return parser.fail() if parser.heredocs else script


class _Parser(WordReader):
    def __init__(self, source: str, max_parts: int) -> None:
        super().__init__(source, max_parts)
        self.heredocs: list[Redirect] = []  # Their bodies begin after the next line end.

    def _blank(self) -> None:
        found = self.take(_BLANK)
        # bashkit takes it for an open quote, and runs the document's lines as commands.
        if self.heredocs and found and {*found[0].partition("#")[2]} & {*"'\"`\\("}:
            raise Unsupported("a comment with quotes on the line that starts a here-document")

    def _blank_lines(self) -> None:
        self._blank()
        while self._goes_on() and self.sees("\n"):
            self.at += 1
            waiting, self.heredocs = self.heredocs, []
            for redirect in waiting:
                self._read_heredoc(redirect)
            self._blank()

    def _keyword(self) -> str:
        found = _KEYWORD.match(self.source, self.at, self.limit)
        return found[0] if found else ""

    def _required_word(self) -> Word:
        self._blank()
        word = self.word()
        return word if word.parts else self.fail()

    def script(self, *closers: str) -> Script:
        """Stops before any of `closers`, or without them, at the end."""
        script: Script = []
        while True:
            self._blank_lines()
            if self.at >= self.limit:
                return self.fail() if closers else script
            if self._keyword() in closers or self.sees(*{")", ";;", ";&"} & {*closers}):
                return script
            script += self._chain()
            if self.sees("&"):
                script[-1].in_background = True
            if self.sees("&", ";") and not self.sees(";;", ";&"):
                self.at += 1
            elif self.at < self.limit and not self.sees("\n", ")", ";") and not self._keyword():
                self.fail()

    def _chain(self) -> Script:
        chain = [self._pipeline()]
        while self.sees("&&", "||"):
            self.at += 2
            self._blank_lines()
            chain.append(self._pipeline())
        return chain

    def _pipeline(self) -> Pipeline:
        pipeline = Pipeline(start=self.at)
        while self._goes_on() and (keyword := self._keyword()) in ("!", "time"):
            self.at += len(keyword)
            self._blank()
        pipeline.commands.append(self._command())
        while self.take(_PIPE):
            self._blank_lines()
            pipeline.commands.append(self._command())
        pipeline.end = self.at
        return pipeline

    def _command(self) -> Command:
        start = self.at
        if self._keyword() in ("", "function") and (found := self.take(_FUNCTION)):
            self._blank_lines()
            body = Pipeline([inner := self._command()], start=inner.start, end=inner.end)
            if not isinstance(inner, Compound):
                self.fail()
            return Compound("function", found[1] or found[2], [], [body], start=start, end=self.at)
        kind = self._keyword() or ("((" if self.sees("((") else "(" if self.sees("(") else "")
        if not kind:
            return self._simple()
        compound = Compound(kind, start=start)
        self._compound(compound)
        compound.end = self.at
        self._blank()
        while redirect := self._redirect():
            compound.redirects.append(redirect)
            compound.end = self.at
            self._blank()
        return compound

    def _block(self, compound: Compound, *closers: str) -> str:
        """Reads commands and the word that closes them."""
        compound.body += self.script(*closers) or self.fail()
        closer = self._keyword() or ")"
        self.expect(closer)
        return closer

    def _compound(self, compound: Compound) -> None:
        kind = compound.kind
        if kind == "((":
            compound.words.append(self.arithmetic())
            return
        if kind not in ("(", "{", "if", "while", "until", "for", "case", "[["):
            self.fail()
        self.at += len(kind)
        if kind in "({":
            self._block(compound, ")" if kind == "(" else "}")
        elif kind == "if":
            closer = "elif"
            while closer == "elif":
                self._block(compound, "then")
                closer = self._block(compound, "elif", "else", "fi")
            if closer == "else":
                self._block(compound, "fi")
        elif kind == "case":
            self._case(compound)
        elif kind == "[[":
            self._conditional(compound)
        else:
            self._loop_head(compound) if kind == "for" else self._block(compound, "do")
            self._block(compound, "done")

    def _loop_head(self, compound: Compound) -> None:
        self._blank()
        if self.sees("(("):
            compound.words.append(self.arithmetic())
        else:
            compound.name = (self.take(_VARIABLE) or self.fail())[0]
            self._blank_lines()
            if self._keyword() == "in":
                self.at += 2
                self._blank()
                while (word := self.word()).parts:
                    compound.words.append(word)
                    self._blank()
        self._blank()
        self.at += self.sees(";")
        self._blank_lines()
        self.expect("do")

    def _case(self, compound: Compound) -> None:
        compound.words.append(self._required_word())
        self._blank_lines()
        self.expect("in")
        self._blank_lines()
        while self._keyword() != "esac":
            self.at += self.sees("(")
            while True:
                compound.words.append(self._required_word())
                self._blank()
                if not self.sees("|"):
                    break
                self.at += 1
            self.expect(")")
            compound.body += (arm := self.script("esac", ";;", ";&"))
            compound.arm_ends += [
                last.commands[-1].end for last in arm[-1:] if not last.in_background
            ]
            self.take(_CASE_END)
            self._blank_lines()
        self.expect("esac")

    def _conditional(self, compound: Compound) -> None:
        self._blank_lines()
        while self._keyword() != "]]":
            start = self.at
            if compound.words and compound.words[-1].bare == "=~":
                word = self.regex()
            elif found := self.take(_TEST_OPERATOR):
                word = Word([Text(found[0], start=start)], start=start, end=self.at)
            else:
                word = self.word()
            compound.words.append(word if word.parts else self.fail())
            self._blank_lines()
        self.expect("]]")

    def _simple(self) -> Simple:
        simple = Simple(start=self.at)
        declares = False
        while True:
            if redirect := self._redirect():
                simple.redirects.append(redirect)
            elif (declares or not simple.words) and (assignment := self._assignment()):
                simple.assignments.append(assignment)
            elif (word := self.word()).parts:
                declares |= not simple.words and word.bare in DECLARERS
                simple.words.append(word)
            else:
                return simple if simple.end else self.fail()
            simple.end = self.at
            self._blank()

    def _assignment(self) -> Assignment | None:
        start = self.at
        if not (found := _ASSIGNMENT.match(self.source, start, min(self.limit, start + 1024))):
            return None
        self.at = found.end()
        values = [self.subscript()] if self.sees("[") else []
        self.take(_EQUALS) or self.fail()
        if not self.sees("("):
            return Assignment(found[1], [*values, self.word()], start=start, end=self.at)
        self.at += 1
        self._blank_lines()
        while not self.sees(")"):
            values.append(self._required_word())
            self._blank_lines()
        self.at += 1
        return Assignment(found[1], values, True, start=start, end=self.at)

    def _redirect(self) -> Redirect | None:
        start = self.at
        if not (found := self.take(_REDIRECT)):
            return None
        descriptor = int(found[1]) if found[1] else None
        target = self._required_word()
        redirect = Redirect(descriptor, found[2] or found[3], target, start=start, end=self.at)
        if redirect.operator in ("<<", "<<-"):
            self.heredocs.append(redirect)
        return redirect

    def _read_heredoc(self, redirect: Redirect) -> None:
        marker = redirect.target
        tabs = "\t*" if redirect.operator == "<<-" else ""
        last_line = re.compile(f"^{tabs}{re.escape(marker.text)}$", re.M)
        found = last_line.search(self.source, self.at, self.limit) or self.fail()
        start, end = self.at, found.start()
        if marker.bare == marker.text:
            redirect.target = self.heredoc(end)
        else:
            redirect.target = Word([Text(self.source[start:end], "'", start=start)], start=start)
        self.at = min(found.end() + 1, self.limit)
