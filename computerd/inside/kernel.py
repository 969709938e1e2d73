"""A Python kernel: ipykernel, with a thread that takes cells from the host and sends back results.

It is run as a script, by the container's `python3`. Its stdout and stderr are plain pipes to the
agent, so the output of C code and of child processes arrives like any other.
"""

from __future__ import annotations

import json
import os
import re
import socket
import sys
import tempfile
import threading
from importlib import import_module
from typing import Any

ERROR = "application/vnd.deskhand.error+json"
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_SHOWN = ("execute_result", "display_data", "update_display_data")
_VALUE = object()  # It is the key of the result that is the value of the cell's last expression.


class _Bridge:
    def __init__(self, host: socket.socket, client: Any, frames: Any, mark: Any) -> None:
        self._host, self._frames, self._mark = host, frames, mark
        self._zmq = import_module("zmq")
        self._session = client.session
        client.context.setsockopt(self._zmq.RCVHWM, 0)  # Past a limit, messages would be dropped.
        self._shell, self._iopub = client.connect_shell(), client.connect_iopub()
        self._env: dict[str, str | None] = {}

    def serve(self) -> None:
        try:
            while not self._iopub.poll(20):  # A subscription takes a moment to start.
                self._session.send(self._shell, "kernel_info_request", {})
            poller = self._zmq.Poller()
            for source in (self._host.fileno(), self._shell, self._iopub):
                poller.register(source, self._zmq.POLLIN)
            while True:
                source = poller.poll()[0][0]  # A cell reads the others, so they are polled anew.
                if isinstance(source, int):
                    self._run(*self._frames.receive(self._host))
                else:
                    source.recv_multipart()  # No cell is waiting for this.
        finally:
            os._exit(1)

    def _run(self, cell: dict[str, Any], source: bytes) -> None:
        self._mark(cell["mark"])
        try:
            self._enter(cell["cwd"], cell["env"])
        except OSError as error:
            self._frames.send(self._host, {"done": True, "errno": error.errno})
            return
        request = {
            "code": source.decode(),
            "silent": False,
            "allow_stdin": False,
            "stop_on_error": False,
        }
        sent = self._session.send(self._shell, "execute_request", request)
        shown, facts = self._collect(sent["header"]["msg_id"], cell["most_bytes"])
        payloads = {one["source"]: one for one in self._payloads(sent["header"]["msg_id"])}
        if "page" in payloads:  # This is the answer to `name?`.
            text = _COLOURS.sub("", payloads["page"]["data"].get("text/plain", ""))
            shown.append(_encoded({"text/plain": text}))
        for stream in (sys.__stdout__, sys.__stderr__):
            if stream and not stream.closed:
                stream.flush()
        for index, result in enumerate(shown):
            for kind, data in result.items():
                self._frames.send(self._host, {"result": index, "type": kind}, data)
        if "ask_exit" in payloads:  # It would otherwise end a little later, under another cell.
            raise SystemExit
        self._frames.send(self._host, {"done": True, **facts})

    def _payloads(self, cell: str) -> list[dict[str, Any]]:
        """An interrupt at a bad moment leaves a cell without a reply."""
        while self._shell.poll(1000):
            reply = self._session.recv(self._shell, mode=0)[1]
            if reply["parent_header"].get("msg_id") == cell:
                return list(reply["content"].get("payload", ()))
        return []

    def _enter(self, cwd: str | None, env: dict[str, str | None]) -> None:
        """Applies only what differs from the last cell's, so that the code's own changes last."""
        if cwd:
            os.chdir(cwd)
        for name in {*env, *self._env} if self._env else ():
            if (value := env.get(name)) != self._env.get(name):
                os.environ.pop(name, None) if value is None else os.environ.update({name: value})
        self._env = env

    def _collect(self, cell: str, most_bytes: int) -> tuple[list[dict[str, bytes]], dict[str, Any]]:
        shown: dict[object, dict[str, bytes]] = {}
        facts: dict[str, Any] = {"has_failed": False, "is_cut": False}
        left = most_bytes
        while True:
            message = self._session.recv(self._iopub, mode=0)[1]
            kind, content = message["msg_type"], message["content"]
            if message["parent_header"].get("msg_id") != cell:
                continue
            if content.get("execution_state") == "idle":
                facts["value_at"] = list(shown).index(_VALUE) if _VALUE in shown else None
                return list(shown.values()), facts
            if kind == "execute_input":
                facts["count"] = content.get("execution_count")
            if kind == "clear_output":
                shown, left = {}, most_bytes
            facts["has_failed"] |= kind == "error"
            if kind in _SHOWN or kind == "error":
                result = _encoded(_error(content) if kind == "error" else content["data"])
                key = (content.get("transient") or {}).get("display_id") or object()
                if kind == "execute_result" and _VALUE not in shown:
                    key = _VALUE
                growth = _size(result) - _size(shown.get(key, {}))
                if growth > left:
                    facts["is_cut"] = True
                else:
                    shown[key], left = result, left - growth


def _error(content: dict[str, Any]) -> dict[str, Any]:
    traceback = _COLOURS.sub("", "\n".join(content["traceback"]))
    return {ERROR: {"name": content["ename"], "value": content["evalue"]}, "text/plain": traceback}


def _encoded(result: dict[str, Any]) -> dict[str, bytes]:
    def text(kind: str, data: Any) -> str:
        is_json = kind.endswith(("/json", "+json")) or not isinstance(data, str)
        return json.dumps(data, default=str) if is_json else data

    return {kind: text(kind, data).encode(errors="replace") for kind, data in result.items()}


def _size(result: dict[str, bytes]) -> int:
    """Each part counts for at least 4 KiB, which also bounds their number."""
    return sum(max(len(data), 4096) for data in result.values())


def main() -> None:
    # The cells must be free to import modules of their own that have these names.
    sys.path[0] = os.path.dirname(sys.path[0])
    frames, processes = import_module("primitives.frames"), import_module("inside.processes")
    del sys.path[0]
    for name in [name for name in sys.modules if name.split(".")[0] in ("primitives", "inside")]:
        del sys.modules[name]
    host = socket.socket(fileno=int(sys.argv.pop()))
    host.set_inheritable(False)
    os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"  # It would warn at every start.
    try:
        application = import_module("ipykernel.kernelapp").IPKernelApp
    except ImportError:
        frames.send(host, {"lacks_ipykernel": sys.executable})
        return
    application.log_connection_info = lambda _: None
    folder = tempfile.mkdtemp(prefix=".kernel-")
    app = application.instance(
        transport="ipc",
        ip=f"{folder}/socket",
        connection_file=f"{folder}/connection.json",
        outstream_class=None,
    )
    app.initialize(["--HistoryManager.enabled=False", "--Kernel._execute_sleep=0"])
    client = import_module("jupyter_client").BlockingKernelClient()
    client.load_connection_info(app.get_connection_info())
    frames.send(host, {"own_port": getattr(app.iopub_thread, "_pipe_port", None)})
    bridge = _Bridge(host, client, frames, processes.mark_children)
    threading.Thread(target=bridge.serve, daemon=True).start()
    app.start()


if __name__ == "__main__":
    main()
