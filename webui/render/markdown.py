"""Renders Markdown with no raw HTML, and nothing loaded from elsewhere. It runs in `renderer`."""

import posixpath
import re
from collections.abc import Callable
from urllib.parse import quote, unquote_to_bytes

from markdown_it import MarkdownIt
from markdown_it.token import Token

from webui.render.highlight import highlight

_ADDRESS = re.compile(r"([^?#]*)[^#]*(?:#(.*))?", re.S)
_OUTSIDE = re.compile(r"(https?://|mailto:)", re.I)
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:|//", re.I)
_BOXES = {"[ ] ": "\u2610 ", "[x] ": "\u2611 ", "[X] ": "\u2611 "}


def _fence(code: str, language: str, _: str) -> str:
    return "\n".join((language and highlight(code.removesuffix("\n"), "", language)) or ())


_parser = MarkdownIt("js-default", {"html": False, "highlight": _fence})


def render(text: str, url: str, folder: str, query: str) -> str:
    """`url` is the workspace's URL. `folder` holds the file, and is percent-encoded."""

    def local(address: str, page: str) -> str | None:
        found = _ADDRESS.match(address)
        if not found or _SCHEME.match(address):
            return None
        anchor = f"#md-{found[2].lower()}" if found[2] else ""
        if not found[1]:
            return anchor or None
        wanted = re.sub(rb"\A/workspace(?=/)", b"", unquote_to_bytes(found[1]))
        path = posixpath.normpath(posixpath.join(b"/", unquote_to_bytes(folder), wanted))
        return f"{url}/{page}/{quote(path.lstrip(b'/'))}{query}{anchor}"

    tokens = _parser.parse(text)
    for index, token in enumerate(tokens):
        if align := token.attrs.pop("style", ""):
            token.attrs["class"] = str(align).partition(":")[2]
        if token.type == "heading_open":
            slug = re.sub(r"[^\w -]", "", tokens[index + 1].content.lower()).replace(" ", "-")
            token.attrs["id"] = f"md-{slug}"
        if token.children and index > 1 and tokens[index - 2].type == "list_item_open":
            first = token.children[0]
            if first.type == "text" and first.content[:4] in _BOXES:
                first.content = _BOXES[first.content[:4]] + first.content[4:]
        children, is_in_link = [], False
        for child in token.children or ():
            if child.type == "link_open":
                _set_href(child, str(child.attrs.pop("href")), local)
            is_in_link = child.type == "link_open" or (is_in_link and child.type != "link_close")
            if child.type != "image":
                children.append(child)
            elif source := local(address := str(child.attrs["src"]), "raw"):
                child.attrs["src"] = source
                children.append(child)
            else:  # Loading it would tell another server who reads what.
                opening, closing = Token("link_open", "a", 1), Token("link_close", "a", -1)
                _set_href(opening, address, local)
                label = Token("text", "", 0, content=f"[image: {child.content or address[:80]}]")
                children += [label] if is_in_link else [opening, label, closing]
        token.children = children or token.children
    return str(_parser.renderer.render(tokens, _parser.options, {}))


def _set_href(link: Token, address: str, local: Callable[[str, str], str | None]) -> None:
    if _OUTSIDE.match(address):
        link.attrs |= {"href": address, "rel": "nofollow noopener noreferrer"}
    elif target := local(address, "files"):
        link.attrs["href"] = target
