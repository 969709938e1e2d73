"""Turns source into lines of HTML, with a class for each kind of token. It runs in `renderer`."""

from functools import lru_cache
from html import escape
from typing import Any

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
from pygments.token import Comment, Generic, Keyword, Literal, Name, Operator, String
from pygments.util import ClassNotFound

_CLASSES: dict[Any, str] = {
    Comment: "c",
    Keyword: "k",
    Keyword.Constant: "n",
    Operator.Word: "k",
    String: "s",
    Literal.Number: "n",
    Name.Builtin: "n",
    Name.Attribute: "n",
    Name.Variable: "v",
    Name.Function: "f",
    Name.Class: "f",
    Name.Decorator: "f",
    Name.Tag: "t",
    Generic.Heading: "n",
    Generic.Subheading: "n",
    Generic.Inserted: "t",
    Generic.Deleted: "k",
}


@lru_cache(256)
def _lexer(filename: str, language: str) -> Lexer | None:
    find = get_lexer_by_name if language else get_lexer_for_filename
    try:
        return find(language or filename, stripnl=False)
    except ClassNotFound:
        return None


def _class(token: Any) -> str:
    while token and token not in _CLASSES:
        token = token.parent
    return _CLASSES.get(token, "")


def highlight(text: str, filename: str = "", language: str = "") -> list[str] | None:
    if (lexer := _lexer(filename, language)) is None:
        return None
    tokens = list(lexer.get_tokens(text + "\n"))
    if "".join(value for _, value in tokens) != text + "\n":
        return None  # What is shown must be what the file holds.
    lines: list[list[str]] = [[]]
    for token, value in tokens:
        kind = _class(token)
        for index, part in enumerate(map(escape, value.split("\n"))):
            lines += [[]] * bool(index)
            lines[-1].append(f'<span class="{kind}">{part}</span>' if kind and part else part)
    return ["".join(line) for line in lines[:-1]]
