"""Layers as Docker images, each made by loading one layer on top of an image that it has."""

from __future__ import annotations

import hashlib
import io
import json
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from computerd.system import layers

if TYPE_CHECKING:
    from docker import DockerClient

_ADDED = 1
_UNDECODED = "\ufffd"


def load(client: DockerClient, parent: str, layer: layers.Layer, tag: str, scratch: Path) -> None:
    from docker.errors import APIError, ImageLoadError

    known = client.images.get(parent).attrs
    with tempfile.TemporaryFile(dir=scratch) as plain:
        layers.write_tar(plain, layer.members())
        plain.seek(0)
        digest = hashlib.file_digest(plain, "sha256").hexdigest()
        below = known["RootFS"]["Layers"]
        config = {
            "architecture": known["Architecture"],
            "os": known["Os"],
            "config": known["Config"],
            "rootfs": {"type": "layers", "diff_ids": [*below, f"sha256:{digest}"]},
        }
        try:  # The classic image store does not look for layers that it has.
            _send(client, [f"{n}.tar" for n in range(len(below))], [], plain, config, tag)
        except (APIError, ImageLoadError):
            with tempfile.TemporaryFile(dir=scratch) as saved:
                saved.writelines(client.api.get_image(parent))
                saved.seek(0)
                with tarfile.open(fileobj=saved) as tar:
                    names = json.load(_member(tar, "manifest.json"))[0]["Layers"]
                    files = [(name, _member(tar, name)) for name in dict.fromkeys(names)]
                    _send(client, names, files, plain, config, tag)


def _member(tar: tarfile.TarFile, name: str) -> IO[bytes]:
    file = tar.extractfile(name)
    assert file
    return file


def _send(
    client: DockerClient,
    below: list[str],
    files: list[tuple[str, IO[bytes]]],
    layer: IO[bytes],
    config: dict[str, Any],
    tag: str,
) -> None:
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": [*below, "new.tar"]}]
    texts = {"config.json": config, "manifest.json": manifest}
    documents = [(name, io.BytesIO(json.dumps(text).encode())) for name, text in texts.items()]
    client.images.load(_archive([*files, ("new.tar", layer), *documents]))  # type: ignore[arg-type]


def _archive(files: Iterable[tuple[str, IO[bytes]]]) -> Iterator[bytes]:
    for name, file in files:
        info = tarfile.TarInfo(name)
        info.size = file.seek(0, io.SEEK_END)
        file.seek(0)
        yield info.tobuf()
        while piece := file.read(layers.PIECE_BYTES):
            yield piece
        yield from filter(None, [bytes(-info.size % tarfile.BLOCKSIZE)])
    yield bytes(2 * tarfile.BLOCKSIZE)


def changes(diff: Iterable[dict[str, Any]]) -> Iterator[tuple[str, bool]]:
    """Turns what `docker diff` says into what `Runtime.changes` yields."""
    for change in diff:
        path, is_whole = change["Path"].lstrip("/"), change["Kind"] == _ADDED
        if _UNDECODED in path:  # The engine cannot spell the name, so its directory is read whole.
            path, is_whole = path.partition(_UNDECODED)[0].rpartition("/")[0], True
        if path:
            yield path, is_whole
