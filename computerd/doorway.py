"""A container's only way out: a port on its own loopback, which is listened to from outside."""

import select
import socket
import threading
import time
from collections import deque
from collections.abc import Sequence

from computerd import gateway
from computerd.spec import Network


class Doorway:
    def __init__(self, listener: socket.socket, network: Network) -> None:
        self._listener, self._network = listener, network
        self._lock = threading.Lock()
        self._caller = self._nobody = gateway.Caller(network.workspace, network.backend)
        self._has_backlog = False  # Connections were waiting when the caller changed.
        # Closed at once, with a request unread, each would be reset before its reply was seen.
        self._turned_away: deque[socket.socket] = deque()
        listener.setblocking(False)

    def open(self) -> None:
        threading.Thread(target=self._admit, daemon=True).start()

    def expect(self, who: tuple[str, str] | None, denial_files: Sequence[str]) -> None:
        """`who` is an actor and an execution, if every process in the container is theirs."""
        actor, execution = who or (gateway.BACKGROUND, "")
        caller = self._nobody._replace(actor=actor, execution=execution, denial_files=denial_files)
        with self._lock:
            self._has_backlog, self._caller = self._is_wanted(0), caller

    def _is_wanted(self, milliseconds: int | None) -> bool:
        poller = select.poll()
        poller.register(self._listener, select.POLLIN)
        return bool(poller.poll(milliseconds))

    def _admit(self) -> None:
        while self._is_wanted(None):
            try:
                with self._lock:
                    caller = self._nobody if self._has_backlog else self._caller
                    peer = self._listener.accept()[0]
                    self._has_backlog &= self._is_wanted(0)
            except OSError:
                time.sleep(0.05)
                continue
            if gateway.hand_over(self._network.gateway, caller, peer):
                peer.close()
                continue
            self._turned_away.append(peer)
            if len(self._turned_away) > 64:
                self._turned_away.popleft().close()
