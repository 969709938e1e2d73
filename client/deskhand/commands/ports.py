"""forward and preview: two ways to a server in the container."""

import socket
import threading
from argparse import ArgumentTypeError
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from deskhand.commands.connecting import opened
from deskhand.commands.parsing import Parser, duration
from deskhand.commands.printing import say, say_list, say_result, warn
from deskhand.errors import DeskhandError
from deskhand.records import Preview

if TYPE_CHECKING:
    from deskhand import Workspace
    from deskhand.sockets import Tunnel


def _port(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and int(text) < 65536):
        raise ArgumentTypeError(f"{text!r} is not a port")
    return int(text)


def forward(arguments: list[str]) -> None:
    description = "Carry TCP from a port on this machine's loopback to one in the container."
    parser = Parser("forward", description, "project 5432", "project 80 --local 8080", json=False)
    parser.add_argument("port", type=_port, metavar="PORT", help="in the container")
    parser.add_argument(
        "--local", type=_port, metavar="PORT", help="default: the same; 0 picks one"
    )
    parser.add_argument("--backend", help="a container backend")
    args = parser.read(arguments)
    address = "127.0.0.1", args.port if args.local is None else args.local
    with opened(args.workspace) as workspace:
        if args.port not in (one.port for one in workspace.container.ports(args.backend)):
            warn(f"Nothing listens on port {args.port} yet.")
        with socket.create_server(address) as listener:
            local = listener.getsockname()[1]
            say(f"127.0.0.1:{local} leads to port {args.port} of {workspace.name}.")
            print(end="", flush=True)
            while True:
                work = workspace, args.port, args.backend, listener.accept()[0]
                threading.Thread(target=_carry, args=work, daemon=True).start()


def _carry(workspace: "Workspace", port: int, backend: str | None, peer: socket.socket) -> None:
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        with peer, closing(workspace.container.connect(port, backend)) as tunnel:
            (sending := threading.Thread(target=_send, args=(peer, tunnel), daemon=True)).start()
            try:
                while data := tunnel.receive():
                    peer.sendall(data)
            except DeskhandError:
                peer.shutdown(socket.SHUT_RDWR)
                raise
            peer.shutdown(socket.SHUT_WR)
            sending.join()
    except DeskhandError as problem:
        warn(str(problem))
    except OSError:  # The local program has gone.
        return


def _send(peer: socket.socket, tunnel: "Tunnel") -> None:
    with suppress(DeskhandError):
        try:
            while data := peer.recv(1 << 18):
                tunnel.send(data)
        except OSError:
            tunnel.close()
        else:
            tunnel.end()


def preview(arguments: list[str]) -> None:
    description = """Get a link to a web server in the container. Anyone who has it can use it.
Without PORT, list the links."""
    examples = "project 5173", "project 8000 --expires-in 2d", "project", "project --revoke ID"
    parser = Parser("preview", description, *examples)
    parser.add_argument("port", nargs="?", type=_port, metavar="PORT")
    parser.add_argument("--expires-in", type=duration, metavar="TIME", help="default: 1h")
    parser.add_argument("--backend", help="a container backend")
    parser.add_argument("--revoke", metavar="ID", help="end a link")
    args = parser.read(arguments)
    if args.revoke and args.port is not None:
        parser.error("give either PORT or --revoke")
    with opened(args.workspace) as workspace:
        if args.revoke:
            workspace.previews.delete(args.revoke)
            say_result(args.json, {"id": args.revoke}, "Revoked.")
        elif args.port is None:
            say_list(workspace.previews.list(), _row, "ID PORT EXPIRES URL", as_json=args.json)
        else:
            seconds = args.expires_in and round(args.expires_in)
            made = workspace.previews.create(args.port, seconds, args.backend)
            say_result(args.json, made.json, made.url)


def _row(found: Preview) -> list[object]:
    return [found.id, found.port, found.expires_at, found.url]
