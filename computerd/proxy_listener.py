"""A container's only way out: the proxy's port on its own loopback.

The agent opens the port and gives the listening socket to computerd, which passes each connection
to the gateway. So no byte goes through the agent or computerd, and the gateway needs no socket for
each container. It can be restarted while they run.
"""

import select
import socket
import threading
import time
from collections import deque
from collections.abc import Sequence

from computerd import gateway
from computerd.spec import Network


class ProxyListener:
    def __init__(self, listener: socket.socket, network: Network) -> None:
        self._listener, self._network = listener, network
        self._lock = threading.Lock()
        self._caller = self._background = gateway.Caller(network.workspace, network.backend)
        self._has_backlog = False  # Connections were waiting when the caller changed.
        # If one were closed with its request unread, the client would get a reset and no reply.
        self._refused: deque[socket.socket] = deque()
        listener.setblocking(False)

    def start(self) -> None:
        threading.Thread(target=self._accept, daemon=True).start()

    def expect(
        self,
        who: tuple[str, str] | None,
        denial_files: Sequence[str],
        may_write: bool,
        is_dry_run: bool,
    ) -> None:
        """`who` is an actor and an execution, if every process in the container is theirs."""
        actor, execution = who or (gateway.BACKGROUND, "")
        origin = self._network.workspace, self._network.backend
        caller = gateway.Caller(*origin, actor, execution, denial_files, may_write, is_dry_run)
        with self._lock:
            was_dry = self._caller.is_dry_run or (self._has_backlog and self._background.is_dry_run)
            self._background = gateway.Caller(
                *origin, may_write=may_write, is_dry_run=was_dry or is_dry_run
            )
            self._has_backlog, self._caller = self._has_connection(0), caller

    def _has_connection(self, milliseconds: int | None) -> bool:
        poller = select.poll()
        poller.register(self._listener, select.POLLIN)
        return bool(poller.poll(milliseconds))

    def _accept(self) -> None:
        while self._has_connection(None):
            try:
                with self._lock:
                    caller = self._background if self._has_backlog else self._caller
                    peer = self._listener.accept()[0]
                    self._has_backlog &= self._has_connection(0)
            except OSError:
                time.sleep(0.05)
                continue
            if gateway.hand_over(self._network.gateway, caller, peer):
                peer.close()
                continue
            self._refused.append(peer)
            if len(self._refused) > 64:
                self._refused.popleft().close()
