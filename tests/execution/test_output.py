import os
import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from execution.output import has_lost_start, read_stream
from primitives.output import LogWriter, OutputReader, OutputWriter, log_of, size_at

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
        writer.flush()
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

    assert list(reader.records()) == [(1, 2, b"hello", 0)]


def _log(path, limit):
    log_of(path).mkdir()
    return LogWriter(log_of(path), limit, False, lambda: None)


@given(st.lists(st.tuples(st.integers(1, 2), st.integers(1, 3000))), st.integers(0, 40_000))
def test_a_log_keeps_the_newest_and_gives_any_tail_of_it(sizes, tail):
    with tempfile.TemporaryDirectory() as folder:
        writer, whole = _log(path := Path(folder, "key.output"), 20_000), b""
        for number, (stream, size) in enumerate(sizes):
            writer.write(stream, data := bytes([number % 256]) * size)
            whole += data * (stream == 1)
        writer.close()
        kept = b"".join(read_stream(path, "stdout"))
        everything = sum(len(record.data) for record in OutputReader(path).records())
        written = sum(size for _, size in sizes)

        assert whole.endswith(kept)
        assert min(written, 7000) <= everything <= 23_000
        assert has_lost_start(path) == (everything < written)
        assert b"".join(read_stream(path, "stdout", tail)) == kept[max(len(kept) - tail, 0) :]


def test_a_reader_that_falls_behind_is_told_and_still_knows_the_terminals_size(tmp_path):
    writer, reader = _log(path := tmp_path / "key.output", 20_000), OutputReader(path)
    writer.resize(80, 24)
    writer.write(1, b"first")
    assert [record.data for record in reader.records()] == [b"80x24", b"first"]
    writer.resize(100, 30)
    for _ in range(100):
        writer.write(1, bytes(1000))
    later = list(reader.records())

    assert (reader.has_gap, later[0].data) == (True, b"100x30")
    assert size_at(path, later[-1].number) == b"100x30"
