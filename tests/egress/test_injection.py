import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egress.decision import Secret
from egress.gateway.injection import Injection
from egress.refusals import Refusal
from workspaces import sealing

TEAM, VALUE = uuid.uuid4(), b"abab-abab"


def injection(value=VALUE, sealed_as="s"):
    sealed = sealing.seal(sealing.secret_label(TEAM, sealed_as), value.decode())
    return Injection(TEAM, (Secret("s", ("a.test",), "X-Key", "{} {base64}", "", sealed),))


@given(st.lists(st.sampled_from([b"ab", b"abab", b"-", b"-abab", b"\n", b"x", VALUE])))
def test_a_secret_is_hidden_however_the_reply_is_cut(pieces):
    hiding = injection()
    shown = b"".join(hiding.feed(piece, False) for piece in pieces) + hiding.feed(b"", True)

    assert shown == b"".join(pieces).replace(VALUE, b"*" * len(VALUE))


def test_what_is_held_back_says_nothing_of_the_secret():
    assert injection().feed(b"1234567890 abab", False) == injection().feed(
        b"1234567890 xxxx", False
    )
    assert injection().feed(b"data: 1\n\n", False) == b"data: 1\n\n"


def test_it_replaces_the_clients_header_in_any_spelling():
    sent = [(b"x_key", b"1"), (b"X-KEY", b"2"), (b"accept-encoding", b"br"), (b"Other", b"3")]

    assert injection().added_to(sent) == [
        (b"Other", b"3"),
        (b"X-Key", b"abab-abab YWJhYi1hYmFi"),
        (b"Accept-Encoding", b"identity"),
    ]


def test_a_value_opens_only_under_its_own_name_and_key(settings):
    with pytest.raises(Refusal, match="set its value again"):
        injection(sealed_as="other")
    sealed = sealing.seal(sealing.secret_label(TEAM, "s"), "value")

    assert (
        sealing.unseal(sealing.secret_label(TEAM, "s"), sealed),
        sealing.unseal(sealing.secret_label(uuid.uuid4(), "s"), sealed),
    ) == (
        b"value",
        None,
    )
    settings.SECRETS_KEY = "another"
    assert sealing.unseal(sealing.secret_label(TEAM, "s"), sealed) is None
