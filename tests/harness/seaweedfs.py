"""SeaweedFS, a real S3 store, on loopback. `scripts/setup` runs this module to install it."""

import asyncio
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.harness import s3
from tests.harness.ports import free_ports
from tests.harness.waiting import eventually

_RELEASE = "seaweedfs=4.18"  # compose.cluster.yaml runs the same.
_FOLDER = Path(__file__).parents[2] / ".tools" / "seaweedfs"
_PROGRAM = _FOLDER / "bin" / "weed"
_PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


def why_no_seaweedfs() -> str | None:
    return None if _PROGRAM.exists() else "SeaweedFS is not installed"


@contextmanager
def seaweedfs_server() -> Iterator[s3.S3]:
    """Unlike moto, it checks signatures, checksums and the expiry of links."""
    from botocore.exceptions import BotoCoreError, ClientError

    ports = dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))
    options = {
        **ports,
        **dict.fromkeys(("ip", "ip.bind", "s3.ip.bind"), "127.0.0.1"),
        "dir": ".",
        "s3": "true",
        "s3.port.iceberg": 0,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 100,
        "volume.minFreeSpace": 0,
    }
    command = [_PROGRAM, "server", *(f"-{name}={value}" for name, value in options.items())]
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "log"), "w+") as log:
        sockets = [f"-{part}.localSocket={folder}/{part}.sock" for part in ("filer", "s3")]
        process = subprocess.Popen(
            command + sockets, cwd=folder, env=os.environ | s3.KEYS, stdout=log, stderr=log
        )

        def made() -> s3.S3 | None:
            if process.poll() is not None:
                raise RuntimeError(f"SeaweedFS did not start:\n{Path(log.name).read_text()}")
            with suppress(OSError, BotoCoreError, ClientError):
                socket.create_connection(("127.0.0.1", ports["s3.port"])).close()
                return s3.bucket_at(f"http://127.0.0.1:{ports['s3.port']}")
            return None

        try:
            store = eventually(made, 120)
            for _ in range(2):  # Just after its start, its second write may stall for 20 seconds.
                store.client.put_object(Bucket=s3.BUCKET, Key="first", Body=b"x")
            store.client.delete_object(Bucket=s3.BUCKET, Key="first")
            yield store
        finally:
            process.kill()
            process.wait()
            for name, port in ports.items():  # No option moves these sockets.
                part = name.partition(".")[0]
                Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink(missing_ok=True)


async def _install(scratch: Path) -> None:
    import rattler

    gateway, host = rattler.Gateway(cache_dir=scratch / "index"), rattler.VirtualPackage.detect()
    found = await rattler.solve(["conda-forge"], [_RELEASE], gateway, virtual_packages=host)
    await rattler.install(found, scratch / "new", cache_dir=scratch / "cache", show_progress=False)
    shutil.rmtree(_FOLDER, ignore_errors=True)
    (scratch / "new").rename(_FOLDER)  # An interrupted download leaves no program behind.


if __name__ == "__main__":
    _FOLDER.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=_FOLDER.parent) as scratch:
        asyncio.run(_install(Path(scratch)))
