"""The routes for a workspace's container and its background jobs."""

from deskhand import records
from execution.api.replies import render_conflicts
from execution.services import containers
from workspaces.api.endpoint import Call, Endpoint, Json, W, route
from workspaces.api.paging import PageQuery
from workspaces.api.parsing import Query, Text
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
        return containers.read(call.actor, call.workspace, **call.query)

    @route(containers.STOP, "Stop the container", query=BackendQuery)
    def delete(self, call: Call) -> None:
        """Cancels its commands, ends its jobs and commits what they wrote."""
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


class OneProcess(Endpoint, path=W + "/processes/(?P<pid>[0-9]{1,10})"):
    @route(containers.KILL_JOB, "End a background job", query=BackendQuery)
    def delete(self, call: Call, pid: str) -> None:
        """The job and its descendants get SIGTERM, and SIGKILL after a second."""
        containers.kill_job(call.actor, call.workspace, call.query["backend"], int(pid))
