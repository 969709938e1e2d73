"""Shows what a cell displayed. None of its HTML reaches the page: a table is read into text."""

from html.parser import HTMLParser
from typing import Any, NamedTuple

from computerd.inside.kernel import ERROR
from execution.output import IMAGES, displayed
from webui.render.plain import visible, visible_lines

_RESULTS = 100
_CHARACTERS = 100_000  # One result shows this much.


class Cell(NamedTuple):
    is_heading: bool
    columns: int
    rows: int
    text: str


class _Table(HTMLParser):
    def __init__(self, html: str) -> None:
        super().__init__()
        self.rows: list[list[Cell]] = []
        self._is_in_cell = False
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._is_in_cell &= tag != "tr"
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th") and self.rows:
            spans = (dict(attrs).get(name) or "" for name in ("colspan", "rowspan"))
            columns, rows = (int(n) if n.isdecimal() and len(n) < 4 else 1 for n in spans)
            self.rows[-1].append(Cell(tag == "th", columns, rows, ""))
            self._is_in_cell = True

    def handle_endtag(self, tag: str) -> None:
        self._is_in_cell &= tag not in ("td", "th")

    def handle_data(self, data: str) -> None:
        if self._is_in_cell:
            cell = self.rows[-1][-1]
            self.rows[-1][-1] = cell._replace(text=cell.text + visible(" ".join(data.split("\n"))))


def _shown(result: dict[str, Any]) -> dict[str, Any]:
    text = displayed(result)
    html = result.get("text/html", "")
    is_table = "<table" in html and "<![" not in html and len(html) < _CHARACTERS
    return {
        "is_image": any(kind in result for kind in IMAGES),
        "table": _Table(html).rows if is_table else None,
        "text": visible_lines(text[:_CHARACTERS]) + " […]" * (len(text) > _CHARACTERS),
        "is_error": ERROR in result,
    }


def shown(results: list[dict[str, Any]]) -> dict[str, Any]:
    more = max(len(results) - _RESULTS, 0)
    return {"results": list(map(_shown, results[:_RESULTS])), "more_results": more}
