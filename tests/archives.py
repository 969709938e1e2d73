import io
import os
import subprocess
import tarfile
import zipfile

from tests.parts import need_program


def member(name, data=b"", **fields):
    info = tarfile.TarInfo(name)
    info.size = len(data)
    for field, value in fields.items():
        setattr(info, field, value)
    return info, io.BytesIO(data)


def symlink(name, target):
    return member(name, type=tarfile.SYMTYPE, linkname=target)


def hard_link(name, target):
    return member(name, type=tarfile.LNKTYPE, linkname=target)


def directory(name, **fields):
    return member(name, type=tarfile.DIRTYPE, **{"mode": 0o755, **fields})


def tar_of(*members, mode="w"):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as archive:
        for info, data in members:
            archive.addfile(info, data)
    return packed.getvalue()


def zip_of(files, **fields):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in files.items():
            info = zipfile.ZipInfo(name)
            info.compress_type = zipfile.ZIP_DEFLATED
            for field, value in fields.items():
                setattr(info, field, value)
            archive.writestr(info, data)
    return packed.getvalue()


def describe_tar(data):
    """{path: (kind, mode, contents or target, mtime)}, with hard links as plain copies."""
    found = {}
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        for info in archive:
            name = info.name.removeprefix("./")
            when = info.pax_headers.get("mtime", str(info.mtime))
            when = when.rstrip("0").rstrip(".") if "." in when else when
            if info.islnk():
                found[name] = found[info.linkname.removeprefix("./")]
            elif info.issym():
                found[name] = ("symlink", 0o777, info.linkname, when)
            elif info.isdir():
                found[name] = ("directory", info.mode, None, None)
            else:
                found[name] = ("file", info.mode, archive.extractfile(info).read(), when)
    found.pop(".", None)
    return found


def zip_with_raw_names(names, extra=b"", create_system=0):
    """As Windows writes it, with bytes for names and no mark of their encoding."""
    stand_ins = {chr(65 + number) * len(name): name for number, name in enumerate(names)}
    contents = {stand_in: b"%d" % number for number, stand_in in enumerate(stand_ins)}
    packed = zip_of(contents, create_system=create_system, extra=extra)
    for stand_in, name in stand_ins.items():
        packed = packed.replace(stand_in.encode(), name)
    return packed


def made_by(script, folder):
    """Runs a script that packs `folder` into ../out or to stdout, and returns the archive."""
    for program in {"tar", "bsdtar", "zip", "7z", "xz", "bzip2", "zstd", "pzstd", "git"}:
        if program in script.split():
            need_program(program)
    ran = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script],
        cwd=folder,
        env=os.environ | {"LC_ALL": "C.UTF-8"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        check=True,
    )
    out = folder.parent / "out"
    return out.read_bytes() if out.exists() else ran.stdout
