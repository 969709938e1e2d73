from hypothesis import given
from hypothesis import strategies as st

from isolates.shell import codec

_TRICKY = ["é", "日", "\ufffd", "\U0010ff80", "\U0010ff00", codec.SCRIPT, "\U0010fffd", "\n"]
_PIECE = st.one_of(st.binary(max_size=4), st.sampled_from([t.encode() for t in _TRICKY]))
_DATA = st.lists(st.one_of(_PIECE, st.just(bytes(4096))), max_size=12).map(b"".join)


def streamed(stream, data, size):
    pieces = [stream.feed(data[at : at + size]) for at in range(0, len(data), size)]
    return b"".join(pieces) + stream.feed(b"", last=True)


@given(_DATA, st.sampled_from([1, 2, 3, 5, 4099, 1 << 20]), st.sampled_from([1, 3, 4096]))
def test_any_bytes_go_in_as_text_and_come_out_exact_however_they_are_cut(data, one, other):
    codec.inward("\ufffd".encode())  # Or else one that comes out counts as damage.
    inside = streamed(codec.Inward(), data, one)

    assert streamed(codec.Outward(), inside.decode().encode(), other) == data


@given(st.text(st.characters(max_codepoint=0x10FEEF, codec="utf-8")))
def test_text_goes_in_unchanged(text):
    assert codec.inward(text.encode()) == text.encode()
