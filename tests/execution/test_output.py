import os
import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from execution.output import OutputReader, OutputWriter

PIECES = st.sampled_from(
    [b"a", "é".encode(), "日".encode(), "🙂".encode(), b"\xe2", b"\x80", b"\xff"]
)


@given(st.lists(PIECES), st.integers(1, 5))
def test_records_decode_one_by_one_as_the_whole_would(pieces, step):
    whole = b"".join(pieces)
    with tempfile.NamedTemporaryFile() as file:
        writer = OutputWriter(file.fileno(), 1000, True, lambda: None)
        for at in range(0, len(whole), step):
            writer.write(1, whole[at : at + step])
        writer.close()
        records = [record.data for record in OutputReader(Path(file.name)).records()]

    assert b"".join(records) == whole
    assert "".join(r.decode(errors="replace") for r in records) == whole.decode(errors="replace")


def test_a_half_written_record_is_shown_only_once_it_is_whole(tmp_path):
    path = tmp_path / "output"
    with path.open("wb") as file:
        OutputWriter(file.fileno(), 1000, False, lambda: None).write(2, b"hello")
    whole, reader = path.read_bytes(), OutputReader(path)
    os.truncate(path, len(whole) - 1)
    assert list(reader.records()) == []
    path.write_bytes(whole)

    assert list(reader.records()) == [(1, 2, b"hello")]
