from contextlib import closing

import pytest

from isolates.network import Network
from primitives.errors import DeskhandError


def test_what_arrived_before_a_reply_broke_off_is_given_first():
    def answer(peer):
        peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nhalf")

    with closing(Network(answer)) as network:
        number = network.http_begin("GET", "http://a.test/", [], -1)
        news, data = network.http_poll(number, 0, b"")

        assert (news["head"]["status"], data, "done" in news) == (200, b"half", False)
        with pytest.raises(DeskhandError, match="broke off"):
            network.http_poll(number, 0, b"")
