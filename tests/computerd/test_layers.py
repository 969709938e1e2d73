"""Merging layers changes nothing, and none writes outside its folder."""

import io
import json
import os
import tarfile
from contextlib import nullcontext, suppress

import docker
import pytest
import zstandard
from hypothesis import example, given
from hypothesis import strategies as st

from computerd.inside.system import DIRECTORY, FILE, GONE, LINK, OPAQUE, SYMLINK
from computerd.system import docker_images, layers, overlay
from computerd.system.layers import Entry, Layer
from primitives.errors import DeskhandError

_NAMES = st.sampled_from(["a", "a/a", "a/b", "b", "b/a", "a/a/a", "a/a/b", "c\udcff"])
_KINDS = st.sampled_from([FILE, FILE, DIRECTORY, DIRECTORY, OPAQUE, SYMLINK, LINK, GONE])


def stored(members):
    entries = layers.write(file := io.BytesIO(), members)
    data = file.getvalue()
    return Layer("", layers.size_of(entries), lambda: nullcontext(io.BytesIO(data))), entries


def _members(number, kinds):
    made, files = {"": DIRECTORY}, []
    for path, kind in sorted(kinds.items()):
        entry = Entry(path, FILE if kind == LINK and not files else kind, 0o755, number)
        if made.get(entry.parent) in (DIRECTORY, OPAQUE):
            made[path], data = entry.kind, os.fsencode(f"{number} {path}")
            files += [path] * (entry.kind == FILE)
            target = {SYMLINK: "/", LINK: files and files[0]}.get(entry.kind, "")
            size = len(data) * (entry.kind == FILE)
            yield entry._replace(size=size, target=target), io.BytesIO(data) if size else None


def _applied(stack):
    """Applies layers to a plain dictionary, over an image that has every path."""
    tree = dict.fromkeys(("a", "a/a", "a/a/a", "a/image", "b", "b/image"), "image")
    for layer in stack:
        for entry, contents in layer.members():
            data = (
                contents.read() if contents else tree[entry.target] if entry.kind == LINK else None
            )
            if entry.kind != DIRECTORY:
                tree = {p: v for p, v in tree.items() if not f"{p}/".startswith(f"{entry.path}/")}
            if entry.kind != GONE:
                tree[entry.path] = data or (entry.is_dir, entry.uid)
    return tree


@given(st.lists(st.dictionaries(_NAMES, _KINDS), min_size=1, max_size=4))
def test_merged_layers_show_what_they_showed_apart(described):
    stack, indexes = zip(*(stored(_members(*one)) for one in enumerate(described)), strict=True)
    shown = layers.flatten(indexes)
    merged, _ = stored(layers.merged(stack, shown))

    assert _applied([merged]) == _applied(stack)
    assert merged.size == layers.size_of(entry for _, entry in shown)


_HOSTILE = st.sampled_from(
    "a a/x a/../../x ../x .. . a/. a//x /OUT/x /OUT OUT ../outside ../outside/x .wh... .wh.. "
    "a/.wh..wh..opq .wh..wh..opq a/.wh.x .wh.".split()
)
_TYPES = st.sampled_from(
    [tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.CHRTYPE]
)


@given(st.lists(st.tuples(_HOSTILE, _TYPES, _HOSTILE), max_size=4))
@example([("a", tarfile.SYMTYPE, "/OUT"), ("a/x", tarfile.REGTYPE, "a")])
@example([("a", tarfile.SYMTYPE, "/OUT"), ("a", tarfile.DIRTYPE, "a")])
@example([("a", tarfile.LNKTYPE, "../outside/x"), ("a", tarfile.REGTYPE, "a")])
def test_unpacking_never_writes_outside_its_folder(tmp_path_factory, members):
    (outside := (top := tmp_path_factory.mktemp("layer")) / "outside").mkdir()
    (outside / "x").write_text("as it was")
    before = [path.stat() for path in (outside, outside / "x")]
    with tarfile.open(fileobj=(plain := io.BytesIO()), mode="w") as tar:
        for name, kind, target in members:
            info = tarfile.TarInfo(name.replace("/OUT", str(outside)))
            info.type, info.mode = kind, 0o777
            info.linkname = target.replace("/OUT", str(outside)) * (info.issym() or info.islnk())
            tar.addfile(info)
    with suppress(DeskhandError):
        packed = io.BytesIO(zstandard.compress(plain.getvalue()))
        overlay.unpack(layers.read(packed), top / "layer", None)

    assert sorted(os.listdir(top)) == ["layer", "outside"]
    assert [path.stat() for path in (outside, outside / "x")] == before


@pytest.mark.parametrize(
    "damage", [lambda d: d[:-900], lambda d: d[:200] + b"?" + d[201:], lambda d: b""]
)
def test_a_damaged_layer_is_refused(damage):
    files = ((Entry(f"{n}", FILE, size=999), io.BytesIO(os.urandom(999))) for n in range(9))
    layer, _ = stored(files)
    with layer.open() as file:
        data = damage(file.read())

    with pytest.raises(DeskhandError, match="damaged"):
        list(layer._replace(open=lambda: nullcontext(io.BytesIO(data))).members())


@pytest.mark.container
@pytest.mark.parametrize("host", ["docker", "docker that wants every layer"])
def test_docker_gets_a_layer_on_top_of_an_image(docker_engine, host, tmp_path, monkeypatch):
    client = docker.from_env(environment=os.environ | docker_engine)
    load, base = client.api.load_image, io.BytesIO()

    def strict(pieces):
        """containerd's image store refuses an archive that lacks a layer."""
        with tarfile.open(fileobj=io.BytesIO(data := b"".join(pieces))) as tar:
            if {*json.load(tar.extractfile("manifest.json"))[0]["Layers"]} - {*tar.getnames()}:
                raise docker.errors.APIError("layer not found")
        return load(data)

    if host != "docker":
        monkeypatch.setattr(client.api, "load_image", strict)
    layers.write_tar(base, _members(0, {"a": DIRECTORY, "a/a": FILE, "b": FILE, "c": FILE}))
    client.api.import_image_from_data(base.getvalue(), "deskhand-test", "base")
    layer, _ = stored(_members(1, {"a": OPAQUE, "a/b": FILE, "b": GONE}))
    docker_images.load(client, "deskhand-test:base", layer, "deskhand-test:top", tmp_path)
    container = client.containers.create("deskhand-test:top", "none")
    with tarfile.open(fileobj=io.BytesIO(b"".join(container.export()))) as tar:
        names = {*tar.getnames()}
    container.remove()
    for tag in ("top", "base"):
        client.images.remove(f"deskhand-test:{tag}")

    assert names & {"a/a", "a/b", "b", "c"} == {"a/b", "c"}
