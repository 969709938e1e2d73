"""Jupyter notebooks as cells: the text that `read` shows, and edits of that text."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from execution import screen
from execution.output import displayed
from primitives.errors import DeskhandError
from toolkit import media
from toolkit.definition import truncate
from workspaces.api.parsing import check_json_values
from workspaces.store import edits, text
from workspaces.store.documents import Document, with_lf

FILE_BYTES = 32 << 20
_OUTPUT_BYTES = 4000
_BASE64 = re.compile(r"([A-Za-z0-9+/]{20})[A-Za-z0-9+/]{1000,}=*")
_SOURCE_KEY = re.compile(r'(?<!\\)"source"\s*:\s*')
# For an edit, these non-characters stand for a cell's heading and for each line of its output.
_HEADING, _OUTPUT = "\ufdd0\n", "\ufdd1\n"


@dataclass
class Notebook:
    parsed: dict[str, Any]
    lines: list[str] = field(default_factory=list)
    images: dict[int, bytes] = field(default_factory=dict)  # Each has a line, by its number.
    sources: list[str] = field(default_factory=list)
    output_lines: list[int] = field(default_factory=list)


def is_named_so(path: bytes) -> bool:
    return path.lower().endswith(b".ipynb")


def without_base64(shown: str) -> str:
    return _BASE64.sub(r"\1…", shown)


def _joined(value: Any) -> str:
    """The format allows a string or a list of lines."""
    return value if isinstance(value, str) else "".join(value)


def _shortened(printed: str) -> list[str]:
    shown = without_base64(screen.text_of(printed.encode(errors="replace"))).removesuffix("\n")
    if len(shown.encode()) > _OUTPUT_BYTES:
        start, end = (truncate(one, _OUTPUT_BYTES // 2) for one in (shown, shown[::-1]))
        shown = f"{start}\n[The middle is left out. The raw file has it.]\n{end[::-1]}"
    return shown.split("\n")


def _outputs(cell: dict[str, Any]) -> Iterator[str | bytes]:
    """Yields lines and images."""
    attached = ({"data": one} for one in (cell.get("attachments") or {}).values())
    for output in (*cell.get("outputs", ()), *attached):
        kind = output.get("name") or ("error" if "traceback" in output else "output")
        yield f"[{json.dumps(kind)[1:-1][:20]}]"
        forms = {
            name: value if name.endswith("json") else _joined(value)
            for name, value in output.get("data", {}).items()
        }
        if "traceback" in output:
            summary = f"{output.get('ename')}: {output.get('evalue')}"
            yield from _shortened("\n".join(output["traceback"]) or summary)
        elif image := media.image_in(forms):
            yield image
        else:
            yield from _shortened(displayed(forms) if forms else _joined(output.get("text", "")))


def parse(data: bytes) -> Notebook | None:
    """Returns None for anything but a notebook of version 4, which is then read as plain text."""
    try:
        check_json_values(data)
        notebook = Notebook(json.loads(data.decode("utf-8-sig")))
        for number, cell in enumerate(notebook.parsed["cells"], 1):
            count = cell.get("execution_count")
            ran = f", In [{count}]" if isinstance(count, int) else ""
            notebook.sources.append(source := _joined(cell["source"]))
            notebook.lines.append(f"[Cell {number}, {json.dumps(cell['cell_type'])[1:-1]}{ran}]")
            notebook.lines += without_base64(with_lf(source)).split("\n")
            notebook.output_lines.append(len(outputs := list(_outputs(cell))))
            for line in outputs:
                notebook.lines.append(line if isinstance(line, str) else "[An image]")
                if isinstance(line, bytes):
                    notebook.images[len(notebook.lines)] = line
    except (DeskhandError, ValueError, RecursionError, LookupError, TypeError, AttributeError):
        return None
    return notebook


def edited(data: bytes, wanted: Sequence[edits.Edit]) -> edits.Edited:
    """Edits the cells' sources, at the line numbers that `read` shows."""
    if (notebook := parse(data)) is None:
        return edits.apply(data, wanted)
    try:
        return _in_cells(data, notebook, wanted)
    except DeskhandError as refusal:
        advice = "In a notebook, an edit lies within one cell's source. For its JSON, set raw."
        raise DeskhandError("EINVAL", f"{refusal.message} {advice}", **refusal.more) from None


def _in_cells(data: bytes, notebook: Notebook, wanted: Sequence[edits.Edit]) -> edits.Edited:
    cells = zip(notebook.sources, notebook.output_lines, strict=True)
    view = "".join(f"{_HEADING}{source}\n{_OUTPUT * count}" for source, count in cells)
    found = edits.apply(view.encode(errors="surrogatepass"), wanted, text.UTF8)
    after = found.data.decode(errors="surrogatepass")
    before_all, *parts = after.replace(_OUTPUT, "").split(_HEADING)
    if before_all or len(parts) != len(notebook.sources):
        raise DeskhandError("EINVAL", "Nothing was changed.")
    written = _with_sources(data, notebook, [part.removesuffix("\n") for part in parts])
    marks = {ord(_HEADING[0]): "[Cell]", ord(_OUTPUT[0]): "[…]"}
    old, new = (Document(one.translate(marks).encode(errors="replace")) for one in (view, after))
    return replace(found, before=old, after=new, data=written)


def _with_sources(data: bytes, notebook: Notebook, sources: list[str]) -> bytes:
    """Rewrites only the values that change, so that the file's diff is as small as the edit."""
    whole, decoder, pieces, done = data.decode(), json.JSONDecoder(), list[str](), 0
    layout = re.match(r"\ufeff?\{(\r?\n)([ \t]*)", whole)
    keys = _SOURCE_KEY.finditer(whole)
    for cell, old, new in zip(notebook.parsed["cells"], notebook.sources, sources, strict=True):
        values = ((key, *decoder.raw_decode(whole, key.end())) for key in keys)
        key, _, end = next((one for one in values if one[1] == cell["source"]), (None, None, 0))
        if key is None or new == old:
            continue
        is_list = isinstance(cell["source"], list)
        cell["source"] = re.findall(r"[^\n]*\n|[^\n]+", new) if is_list else new
        value = json.dumps(cell["source"], ensure_ascii=False, indent=layout[2] if layout else None)
        margin = layout[1] + layout[2] * 3 if layout else ""
        pieces += [whole[done : key.end()], value.replace("\n", margin)]
        done = end
    written = "".join([*pieces, whole[done:]]).encode(errors="backslashreplace")
    if not (check := parse(written)) or check.sources != sources:
        raise DeskhandError("EINVAL", "The cell cannot be told in the file. Nothing was changed.")
    return written
