"""deepagents' file operations on the file API. They raise DeskhandError."""

import base64
import io
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain, islice

from deepagents.backends import protocol, utils
from deepagents.backends.sandbox import MAX_BINARY_BYTES, MAX_OUTPUT_BYTES, TRUNCATION_MSG

from deskhand.adapters.container import ROOT
from deskhand.errors import Conflict, Exists, FileNotFound, Invalid, error
from deskhand.records import Entry
from deskhand.workspace import Workspace

# deepagents moves long results, old messages and images out of the context, to these folders. They
# must last as long as the conversation, which the container's root does not.
OFFLOADED = ("/large_tool_results", "/conversation_history", "/blobs")
OFFLOAD_ROOT = f"{ROOT}/.deepagents"

_COUNTED_BYTES = 4 << 20
_MAX_EDITED_BYTES = 64 << 20
_MAX_PATHS = 10_000
_EDIT_TRIES = 20
_LINE_END = r"(?:\r\n|\n|\r(?!\n))"
_PAGE_BYTES = MAX_OUTPUT_BYTES - len(TRUNCATION_MSG)


def is_offloaded(path: str) -> bool:
    return f"{path}/".startswith(tuple(f"{folder}/" for folder in OFFLOADED))


def _real(path: str) -> str:
    return OFFLOAD_ROOT + path if is_offloaded(path) else path


def _narrowed(pattern: str) -> str | None:
    """Returns a glob for the server that matches no less than deepagents' own, which decides."""
    name = pattern.rpartition("/")[2]
    return name if name and not set(pattern) & set("{}[]\\") and "**" not in name else None


def _described(path: str, entry: Entry) -> protocol.FileInfo:
    is_dir, time = entry.type == "directory", entry.mtime.isoformat()
    return {"path": path, "is_dir": is_dir, "size": entry.size, "modified_at": time}


class StoredFiles:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._files = workspace, workspace.files

    def _file(self, path: str) -> Entry:
        entry = self._files.stat(_real(path), follow=True)
        if entry.type != "file":
            raise error("EISDIR", "It is a directory.", path=path)
        return entry

    def ls(self, path: str) -> protocol.LsResult:
        entries = self._files.list(_real(path))
        return protocol.LsResult(
            entries=[_described(posixpath.join(path, entry.name), entry) for entry in entries]
        )

    def read(self, file_path: str, offset: int, limit: int) -> protocol.ReadResult:
        size = self._file(file_path).size
        if size == 0:
            empty = protocol.FileData(content=utils.EMPTY_CONTENT_WARNING, encoding="utf-8")
            return protocol.ReadResult(file_data=empty)
        offset, limit = utils.normalize_read_bounds(offset, limit)
        found = self._files.encoding(_real(file_path))
        with closing(self._files.stream(found.path, revision=found.revision)) as pieces:
            if found.encoding is None or utils._get_backend_read_file_type(file_path) != "text":
                if size > MAX_BINARY_BYTES:
                    most = f"maximum preview size of {MAX_BINARY_BYTES} bytes"
                    raise error("EFBIG", f"Binary file exceeds {most}")
                content = base64.b64encode(b"".join(pieces)).decode()
                return protocol.ReadResult(file_data={"content": content, "encoding": "base64"})
            if limit == 0:
                nothing = protocol.FileData(content="", encoding="utf-8")
                return protocol.ReadResult(file_data=nothing, no_lines_requested=True)
            lines = _lines(found.decode(pieces, "replace"))
            note = f"\n\n[deskhand] {found.notice}" * (found.encoding != "UTF-8")
            return _page(lines, offset, limit, counts_all=size <= _COUNTED_BYTES, note=note)

    def get(self, path: str) -> bytes:
        return self._files.read(_real(path))

    def put(self, path: str, data: bytes) -> None:
        if is_offloaded(path) and not self._files.exists(ignored := f"{OFFLOAD_ROOT}/.gitignore"):
            with suppress(Exists):
                self._files.write(ignored, "*\n", overwrite=False)
        self._files.write(_real(path), data)

    def edit(self, path: str, old: str, new: str, replace_all: bool) -> protocol.EditResult:
        """If another writer gets in between, the edit is made again on its version."""
        for _ in range(_EDIT_TRIES):
            entry = self._file(path)
            if entry.size > _MAX_EDITED_BYTES:
                raise error("EFBIG", "It is too large to edit this way. Use a command.")
            found, data = self._files.encoding(_real(path)), self.get(path)
            if found.codec is None:
                raise error("EINVAL", "It is not a text file.")
            try:
                if found.codec.startswith("utf-"):
                    errors = "surrogateescape" if found.codec == "utf-8" else "surrogatepass"
                    before = data.decode(found.codec, errors)
                    after, count = _replaced(before, old, new, everywhere=replace_all)
                    data = after.encode(found.codec, errors)
                    self._files.write(_real(path), data, if_match=entry.hash)
                else:
                    before = data.decode(found.codec, "replace")
                    after, count = _replaced(before, old, new, everywhere=replace_all)
                    # Encoding the text anew could change other bytes, which the server's tool
                    # leaves alone. The tool refuses if the old text is no longer there.
                    edits = [{"old_text": before, "new_text": after}]
                    arguments = {"path": found.path, "edits": edits, "encoding": found.encoding}
                    self._workspace.call_tool("edit", arguments)
            except UnicodeDecodeError:
                raise error("EINVAL", f"It is not valid {found.encoding} throughout.") from None
            except (Conflict, Invalid) as problem:
                if problem.code != "EPRECONDITION" and self._file(path).hash == entry.hash:
                    raise
            else:
                return protocol.EditResult(path=path, occurrences=count)
        raise error("ECONFLICT", "Something else keeps changing it. Nothing was written.")

    def delete(self, file_path: str) -> protocol.DeleteResult:
        self._files.delete(_real(file_path), recursive=True)
        return protocol.DeleteResult(path=file_path)

    def glob(self, pattern: str, path: str) -> protocol.GlobResult:
        is_wanted = utils.compile_grep_include_glob(pattern)
        top = self._files.stat(_real(path), follow=True).path
        found: list[protocol.FileInfo] = []
        for entry in self._files.find(_narrowed(pattern), top, exclude=_hidden(top), type="file"):
            if is_wanted(relative := entry.path.removeprefix(f"{top}/")):
                if len(found) == _MAX_PATHS:
                    return protocol.GlobResult(None, found, True, truncation_reason="budget")
                found.append(_described(posixpath.join(path, relative), entry))
        return protocol.GlobResult(matches=found)

    def grep(
        self, pattern: str, path: str, glob: str | None, *, max_count: int | None
    ) -> protocol.GrepResult:
        try:
            top = self._files.stat(_real(path), follow=True)
        except FileNotFound:
            if path in OFFLOADED:  # The model is told to search there, whether or not it exists.
                return protocol.GrepResult(matches=[])
            raise
        glob = glob if top.type == "directory" else None
        is_wanted = utils.compile_grep_include_glob(glob) if glob else lambda _: True
        include, exclude = _narrowed(glob or ""), [".git", *_hidden(top.path)]
        with closing(self._files.grep(pattern, top.path, include=include, exclude=exclude)) as hits:
            matches = (
                protocol.GrepMatch(path=path + below, line=hit.line, text=hit.text)
                for hit in hits
                if is_wanted((below := hit.path.removeprefix(top.path))[1:])
            )
            found = list(islice(matches, max_count))
            return protocol.GrepResult(matches=found, truncated=next(matches, None) is not None)


def _hidden(top: str) -> list[str]:
    """Old results and messages would otherwise match every search that they quote."""
    return [OFFLOAD_ROOT.removeprefix(ROOT)] if top == ROOT else []


def _lines(pieces: Iterable[str]) -> Iterator[str]:
    decoder, rest = io.IncrementalNewlineDecoder(None, translate=True), ""
    for piece in chain(filter(None, pieces), [""]):
        *whole, rest = (rest + decoder.decode(piece, final=not piece)).split("\n")
        yield from whole
        rest = rest[:MAX_OUTPUT_BYTES]  # No page shows more of a line.
    if rest:
        yield rest


def _page(
    source: Iterator[str], offset: int, limit: int, *, counts_all: bool, note: str = ""
) -> protocol.ReadResult:
    """Unless it `counts_all` lines, it reads only one past the page."""
    shown: list[str] = []
    room, seen, cut, total = _PAGE_BYTES, 0, "", None
    for seen, line in enumerate(source, 1):
        if seen <= offset:
            continue
        if cut or len(shown) == limit:
            total = seen + sum(1 for _ in source) if counts_all else None
            break
        data = line.encode()
        if len(data) > room:
            cut = TRUNCATION_MSG
            if shown:
                continue
        # A line that is longer than a page is cut, so that the next page gets past it.
        shown.append(data[:room].decode(errors="ignore"))
        room -= len(data) + 1
    else:
        total = seen
    if not shown:
        raise error("EINVAL", f"Line offset {offset} exceeds file length ({seen} lines)")
    end = offset + len(shown)
    return protocol.ReadResult(
        file_data=protocol.FileData(content="\n".join(shown) + cut + note, encoding="utf-8"),
        total_lines=total,
        start_line=offset + 1,
        end_line=end,
        next_offset=None if end == total else end,
    )


def _replaced(text: str, old: str, new: str, *, everywhere: bool) -> tuple[str, int]:
    """A page shows every line end as LF. So LF matches any, and is written as the file has it."""
    is_exact = "\r" in old
    wanted = re.escape(old) if is_exact else _LINE_END.join(map(re.escape, old.split("\n")))
    line_end = re.compile(_LINE_END)
    first = line_end.search(text)

    def replacement(found: re.Match[str]) -> str:
        ending = first and not is_exact and (line_end.search(text, found.start()) or first)
        return re.sub(r"\r?\n", ending[0], new) if ending and ending[0] != "\n" else new

    changed, count = re.subn(wanted, replacement, text)
    if count == 0:
        # deepagents has hints for near misses.
        hint = utils.perform_string_replacement(
            text if is_exact else line_end.sub("\n", text), old, new
        )
        raise error("EINVAL", str(hint).removeprefix("Error: "))
    if count > 1 and not everywhere:
        advice = "Give more of the text around it, or use replace_all=True."
        raise error("EINVAL", f"String '{old}' appears multiple times ({count}). {advice}")
    return changed, count
