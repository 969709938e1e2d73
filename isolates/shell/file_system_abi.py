"""Hands a `FileSystem` to bashkit as a PyCapsule, through the C ABI that bashkit publishes."""

import ctypes as c
from collections.abc import Callable
from typing import Any, NoReturn

from isolates.shell.errors import FileError
from isolates.shell.file_system import FileSystem
from isolates.shell.link import Stat
from workspaces.store.nodes import DIRECTORY, SYMLINK

_NAME = b"bashkit.FileSystem.v1"
_ERRORS = {"ENOENT": 1, "EEXIST": 2, "EACCES": 3, "EINVAL": 4, "EISDIR": 5, "ENOTDIR": 6}
_TYPES = {DIRECTORY: 1, SYMLINK: 2}


class _Slice(c.Structure):
    _fields_ = [("pointer", c.c_void_p), ("length", c.c_size_t)]

    def data(self) -> bytes:
        return c.string_at(self.pointer, self.length) if self.length else b""


class _Error(c.Structure):
    _fields_ = [("kind", c.c_uint32), ("message", _Slice)]


class _Metadata(c.Structure):
    _fields_ = [
        ("type", c.c_uint8),
        ("size", c.c_uint64),
        ("mode", c.c_uint32),
        ("modified_seconds", c.c_int64),
        ("modified_nanoseconds", c.c_uint32),
        ("created_seconds", c.c_int64),
        ("created_nanoseconds", c.c_uint32),
    ]


class _Entry(c.Structure):
    _fields_ = [("name", _Slice), ("metadata", _Metadata)]


class _Handle(c.Structure):
    _fields_ = [
        ("abi", c.c_uint32),
        ("reserved", c.c_uint32),
        *((name, c.c_void_p) for name in ("instance", "retain", "release", "vtable")),
    ]


def _metadata(stat: Stat) -> _Metadata:
    time = divmod(stat.mtime_ns, 10**9)
    return _Metadata(_TYPES.get(stat.kind, 0), stat.size, stat.mode, *time, *time)


class FileSystemAbi:
    """This object must outlive every shell that mounts its `capsule`."""

    def __init__(self, files: FileSystem, abort: Callable[[BaseException], NoReturn]) -> None:
        self._files, self._abort = files, abort
        self._buffers: dict[int, Any] = {}  # This keeps buffers alive until bashkit frees them.
        path, out = _Slice, c.POINTER(_Slice)
        free = c.CFUNCTYPE(None, c.c_void_p, _Slice)(
            lambda _, s: self._buffers.pop(s.pointer, None)
        )
        self._count = c.CFUNCTYPE(None, c.c_void_p)(lambda _: None)
        self._slots = [
            self._slot(self._read, out),
            self._slot(lambda p, data: files.write(p, data.data(), False), _Slice),
            self._slot(lambda p, data: files.write(p, data.data(), True), _Slice),
            self._slot(self._unused, c.c_bool),  # mkdir
            self._slot(lambda p, _: files.remove(p), c.c_bool),
            self._slot(self._stat, c.POINTER(_Metadata)),
            self._slot(self._scan, out),
            self._slot(self._exists, c.POINTER(c.c_bool)),
            *(self._slot(self._unused, path) for _ in ("rename", "copy", "symlink")),
            self._slot(self._readlink, out),
            self._slot(self._unused, c.c_uint32),  # chmod
            free,
            free,
        ]
        self._vtable = (c.c_void_p * len(self._slots))(*map(_address, self._slots))
        count = _address(self._count)
        self._handle = _Handle(1, 0, 1, count, count, c.addressof(self._vtable))
        new = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)
        self.capsule = new(("PyCapsule_New", c.pythonapi))(c.addressof(self._handle), _NAME, None)

    def _slot(self, function: Callable[[str, Any], None], argument: Any) -> Any:
        def enter(_: int, path: _Slice, given: Any, error: Any) -> int:
            try:
                function(path.data().decode(), given)
            except FileError as failure:
                error[0] = _Error(_ERRORS.get(failure.code, 0), self._keep(failure.reason.encode()))
                return 1
            except BaseException as escaped:  # ctypes would print it and report success.
                self._abort(escaped)
            return 0

        return c.CFUNCTYPE(c.c_uint32, c.c_void_p, _Slice, argument, c.POINTER(_Error))(enter)

    def _keep(self, data: bytes) -> _Slice:
        if not data:
            return _Slice(None, 0)
        buffer = (c.c_char * len(data)).from_buffer_copy(data)
        self._buffers[c.addressof(buffer)] = buffer
        return _Slice(c.addressof(buffer), len(data))

    def _unused(self, path: str, _: Any) -> None:
        raise NotImplementedError(f"a change to {path} by one of bashkit's own commands")

    def _read(self, path: str, out: Any) -> None:
        out[0] = self._keep(self._files.read(path))

    def _readlink(self, path: str, out: Any) -> None:
        out[0] = self._keep(self._files.readlink(path).encode())

    def _stat(self, path: str, out: Any) -> None:
        out[0] = _metadata(self._files.stat(path))

    def _exists(self, path: str, out: Any) -> None:
        try:
            out[0] = bool(self._files.stat(path))
        except FileError:
            out[0] = False

    def _scan(self, path: str, out: Any) -> None:
        found = self._files.scan(path)
        names = [c.create_string_buffer(name.encode()) for name, _ in found]
        entries = (_Entry * len(found))()
        for index, (name, (_, stat)) in enumerate(zip(names, found, strict=True)):
            entries[index] = _Entry(_Slice(c.addressof(name), len(name) - 1), _metadata(stat))
        if found:
            self._buffers[c.addressof(entries)] = entries, names
        out[0] = _Slice(c.addressof(entries) if found else None, len(found))


def _address(function: Any) -> int | None:
    return c.cast(function, c.c_void_p).value
