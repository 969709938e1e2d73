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

    def expect(
        self,
        who: tuple[str, str] | None,
        denial_files: Sequence[str],
        may_write: bool,
        is_dry_run: bool,
    ) -> None:
        """`who` is an actor and an execution, if every process in the container is theirs."""
        actor, execution = who or (gateway.BACKGROUND, "")
        place = self._network.workspace, self._network.backend
        caller = gateway.Caller(*place, actor, execution, denial_files, may_write, is_dry_run)
        with self._lock:
            was_dry = self._caller.is_dry_run or (self._has_backlog and self._nobody.is_dry_run)
            self._nobody = gateway.Caller(
                *place, may_write=may_write, is_dry_run=was_dry or is_dry_run
            )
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
