"""One small package for each of npm, pip and apt, and a repository, laid out as their sites are."""

import base64
import hashlib
import io
import json
import subprocess
import tarfile
import zipfile


def _put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else data.encode())


def _npm(site, scheme="https"):
    manifest, packed = {"name": "greet", "version": "1.0.0"}, io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        files = {"package.json": json.dumps(manifest), "index.js": "console.log('from npm')"}
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    digest = base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
    dist = {"tarball": f"{scheme}://{site.name}/greet.tgz", "integrity": f"sha512-{digest}"}
    versions = {"1.0.0": manifest | {"dist": dist}}
    listing = {"name": "greet", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    _put(site / "greet.tgz", packed.getvalue())
    _put(site / "greet", json.dumps(listing))


def _pip(index, files, scheme="https"):
    name, packed = "greet-1.0-py3-none-any.whl", io.BytesIO()
    with zipfile.ZipFile(packed, "w") as wheel:
        wheel.writestr("greet.py", "print('from pip')")
        wheel.writestr(
            "greet-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n"
        )
        wheel.writestr("greet-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("greet-1.0.dist-info/RECORD", "")
    _put(files / name, packed.getvalue())
    _put(index / "simple/greet/index.html", f'<a href="{scheme}://{files.name}/{name}">{name}</a>')


def _apt(site, scratch):
    control = "Package: greet\nVersion: 1.0\nArchitecture: all\nMaintainer: none\nDescription: x\n"
    _put(scratch / "DEBIAN/control", control)
    _put(scratch / "usr/bin/greet", "#!/bin/sh\necho from apt\n")
    (scratch / "usr/bin/greet").chmod(0o755)
    site.mkdir(parents=True)
    subprocess.run(["dpkg-deb", "-b", scratch, site / "greet.deb"], check=True, capture_output=True)
    data = (site / "greet.deb").read_bytes()
    digest = hashlib.sha256(data).hexdigest()
    _put(
        site / "Packages", f"{control}Filename: ./greet.deb\nSize: {len(data)}\nSHA256: {digest}\n"
    )


def _git(site, scratch):
    _put(scratch / "greeting", "from git\n")
    script = "git init -q && git add . && git -c user.name=T -c user.email=t@test commit -qm m"
    subprocess.run(["sh", "-c", script], cwd=scratch, check=True)
    subprocess.run(["git", "clone", "-q", "--bare", scratch, site / "team/greet.git"], check=True)


def mirror(site):
    """One site for npm and pip, whose links name the host that it is asked under."""
    _npm(site, "http")
    _pip(site, site, "http")


def publish(folder):
    sites = folder / "sites"
    _npm(sites / "registry.npmjs.org")
    _pip(sites / "pypi.org", sites / "files.pythonhosted.org")
    _apt(sites / "deb.debian.org", folder / "deb")
    _git(sites / "github.com", folder / "repository")
