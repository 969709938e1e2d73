"""The routes for a workspace's container, with its jobs and ports."""

import asyncio
import socket
from contextlib import closing
from functools import partial

from django.http import HttpResponse

from computerd import client
from deskhand import records
from execution.api.replies import render_conflicts
from execution.services import containers
from workspaces.api import websocket
from workspaces.api.endpoint import Call, Endpoint, Json, W, route
from workspaces.api.paging import PageQuery
from workspaces.api.parsing import Query, Text
from workspaces.api.replies import render
from workspaces.api.websocket import Upgrade, WebSocket, takes_websocket
from workspaces.api.workspaces import known_backend


class BackendQuery(Query):
    backend = Text(default="container")

    def validate_backend(self, name: str) -> str:
        return known_backend(name)


class JobsQuery(BackendQuery, PageQuery):
    pass


class Container(Endpoint, path=W + "/container"):
    @route(
        containers.READ,
        "Show the container",
        query=BackendQuery,
        replies={200: records.ContainerState},
    )
    def get(self, call: Call) -> Json:
        state = containers.read(call.actor, call.workspace, **call.query)
        return render(records.ContainerState, state)

    @route(containers.STOP, "Reset the container", query=BackendQuery)
    def delete(self, call: Call) -> None:
        """Stops it, and with `write` discards its system files, back to the template or image."""
        containers.stop(call.actor, call.workspace, **call.query, reset=True)


class Stop(Endpoint, path=W + "/container/stop"):
    @route(
        containers.STOP,
        "Stop the container",
        query=BackendQuery,
        operation_id="container_stop_and_keep",
    )
    def post(self, call: Call) -> None:
        """Cancels its commands and ends its jobs. What they wrote is kept, system files too."""
        containers.stop(call.actor, call.workspace, **call.query)


class Sync(Endpoint, path=W + "/container/sync"):
    @route(
        containers.SYNC, "Commit and push now", query=BackendQuery, replies={200: records.Committed}
    )
    def post(self, call: Call) -> Json:
        synced = containers.sync(call.actor, call.workspace, **call.query)
        return synced | {"conflicts": render_conflicts(synced["conflicts"])}


class Processes(Endpoint, path=W + "/processes"):
    @route(containers.LIST_JOBS, "List background jobs", query=JobsQuery, lists=records.Process)
    def get(self, call: Call) -> Json:
        cursor, limit = call.query["cursor"], call.query["limit"]
        first = int(cursor[:10]) if cursor.isdigit() else 0
        jobs = containers.list_jobs(call.actor, call.workspace, call.query["backend"])
        jobs = sorted((job for job in jobs if job["pid"] >= first), key=lambda job: job["pid"])
        following = b"%d" % jobs[limit]["pid"] if len(jobs) > limit else None
        return call.page(jobs[:limit], following)


class Ports(Endpoint, path=W + "/ports"):
    @route(containers.LIST_PORTS, "List listening ports", query=JobsQuery, lists=records.Port)
    def get(self, call: Call) -> Json:
        found = containers.list_ports(call.actor, call.workspace, call.query["backend"])
        return call.page_of_list(found)


class Tunnel(Endpoint, path=W + "/ports/(?P<port>[0-9]{1,5})/tunnel"):
    @route(containers.CONNECT, "Connect to a port", query=BackendQuery, replies={101: None})
    @takes_websocket
    def get(self, call: Call, port: str) -> HttpResponse:
        """It is a WebSocket for one TCP connection. Binary messages carry the bytes, and an empty
        one says that its sender has no more."""
        websocket.require(call.request)
        number = containers.valid_port(int(port))
        inside = containers.connect(call.actor, call.workspace, call.query["backend"], number)
        return Upgrade(partial(_carry, inside))


async def _carry(inside: client.Connection, peer: WebSocket) -> None:
    loop, has_sent_all = asyncio.get_running_loop(), asyncio.Event()

    async def inwards() -> None:
        async for data in peer:
            if data:
                await loop.sock_sendall(inside.socket, data.encode() if type(data) is str else data)
            else:
                inside.socket.shutdown(socket.SHUT_WR)
                has_sent_all.set()

    async def outwards() -> None:
        while data := await loop.sock_recv(inside.socket, 1 << 18):
            await peer.send(data)
        await peer.send(b"")
        await has_sent_all.wait()

    with closing(inside):
        await peer.accept()
        await websocket.race(inwards(), outwards())


class OneProcess(Endpoint, path=W + "/processes/(?P<pid>[0-9]{1,10})"):
    @route(containers.KILL_JOB, "End a background job", query=BackendQuery)
    def delete(self, call: Call, pid: str) -> None:
        """The job and its descendants get SIGTERM, and SIGKILL after a second."""
        containers.kill_job(call.actor, call.workspace, call.query["backend"], int(pid))
