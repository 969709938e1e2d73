import pytest

from isolates.calls import Calls, call


class Provider:
    @call
    def join(self, names: list[str], count: int, data: bytes):
        return names, count, data

    def private(self):
        raise AssertionError


def test_a_call_gets_its_arguments_and_payload():
    message = {"call": "join", "args": [["a"], 1]}

    assert Calls(Provider()).dispatch(message, b"x") == (["a"], 1, b"x")


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("private", []),
        ("__init__", []),
        (["join"], []),
        ("join", None),
        ("join", [["a"]]),
        ("join", [["a"], 1, 2]),
        ("join", [[1], 1]),
        ("join", [["a"], True]),
        ("join", [["a"], 1 << 63]),
    ],
)
def test_anything_else_breaks_the_link(name, arguments):
    with pytest.raises(ConnectionError):
        Calls(Provider()).dispatch({"call": name, "args": arguments}, b"")
