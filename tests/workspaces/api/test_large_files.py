"""Memory must not follow the size of a file."""

import random
import re
from pathlib import Path

import pytest
from blake3 import blake3

from tests.harness.server import checked

MIB = 1 << 20


def _kib(process, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])


@pytest.mark.parametrize(("mebibytes", "chunked"), [(320, True), (1024, True), (1024, False)])
@pytest.mark.thorough("1024")
def test_a_large_file_goes_up_and_down_in_under_100_mib(server, workspace, mebibytes, chunked):
    size = mebibytes * MIB
    sent, received = blake3(), blake3()

    def body():
        block = random.Random(1).randbytes(MIB)
        for number in range(mebibytes):
            # Every chunk differs, so that none is deduplicated away.
            piece = b"".join(b"%08d" % number + block[at + 8 : at + MIB // 4]
                             for at in range(0, MIB, MIB // 4))  # fmt: skip
            sent.update(piece)
            yield piece

    processes = server.processes()
    for process in processes:
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # Resets the peak.
    before = sum(_kib(process, "VmRSS") for process in processes)
    headers = {} if chunked else {"Content-Length": str(size)}
    written = checked(workspace.api.put(workspace.file_url("big"), content=body(), headers=headers))
    with workspace.api.stream("GET", workspace.file_url("big")) as response:
        for piece in response.iter_raw():
            received.update(piece)
    added = sum(_kib(process, "VmHWM") for process in processes) - before

    assert (written["size"], written["hash"]) == (size, sent.hexdigest())
    assert received.digest() == sent.digest()
    assert workspace.show()["stored_bytes"] > size
    assert added < 100 * 1024
