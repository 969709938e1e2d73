import signal

from django.conf import settings
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from audit.admin import ReadOnlyAdmin
from execution import output
from execution.models import Execution
from execution.services import executions
from workspaces.access import Actor
from workspaces.admin import actor_name


@admin.register(Execution)
class ExecutionAdmin(ReadOnlyAdmin):
    list_display = ("name", "workspace", "actor", "backend", "status", "exit_code", "created_at")
    list_filter = ("status", "backend")
    list_select_related = ("workspace",)
    search_fields = ("name", "workspace__name", "actor")
    exclude = ("key", "fingerprint", "active_in")
    readonly_fields = ("stdout", "stderr")
    actions = ("kill",)
    show_full_result_count = False

    @admin.action(description="Kill the selected executions", permissions=["kill"])
    def kill(self, request: HttpRequest, queryset: QuerySet[Execution]) -> None:
        for execution in queryset.select_related("workspace"):
            actor = Actor(actor_name(request), execution.workspace.team_id)
            executions.kill(actor, execution.workspace, execution.name, signal.SIGTERM)

    def has_kill_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("workspaces.change_workspace")

    def _head(self, execution: Execution, stream: int) -> str:
        data = output.heads(execution.output_path, settings.MAX_REPLY_OUTPUT_BYTES)[stream]
        return data.decode(errors="replace")

    def stdout(self, execution: Execution) -> str:
        return self._head(execution, 1)

    def stderr(self, execution: Execution) -> str:
        return self._head(execution, 2)
