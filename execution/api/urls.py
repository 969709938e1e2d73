from execution.api import backends, changes, containers, executions, team
from workspaces.api.urls import W, url

E = rf"{W}/executions/(?P<execution>{executions.ID})"

urlpatterns = [
    url(W + "/git", executions.Git),
    url("team", team.OwnTeam),
    url("backends", backends.Backends),
    url(W + "/exec", executions.Start),
    url(W + "/executions", executions.Executions),
    url(E, executions.OneExecution),
    url(E + "/events", executions.Events),
    url(E + "/output", executions.Output),
    url(E + "/kill", executions.KillExecution),
    url(E + "/diff", changes.Diff),
    url(E + "/undo", changes.Undo),
    url(E + "/apply", changes.Apply),
    url(E + "/purge", changes.Purge),
    url(W + "/container", containers.Container),
    url(W + "/container/sync", containers.Sync),
    url(W + "/processes", containers.Processes),
    url(W + "/processes/(?P<pid>[0-9]{1,10})", containers.OneProcess),
]
