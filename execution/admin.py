from django.conf import settings
from django.contrib import admin

from audit.admin import ReadOnlyAdmin
from execution import output
from execution.models import Execution


@admin.register(Execution)
class ExecutionAdmin(ReadOnlyAdmin):
    list_display = ("name", "workspace", "actor", "backend", "status", "exit_code", "created_at")
    list_filter = ("status", "backend")
    list_select_related = ("workspace",)
    search_fields = ("name", "workspace__name", "actor")
    exclude = ("key", "fingerprint", "active_in")
    readonly_fields = ("stdout", "stderr")
    show_full_result_count = False

    def _head(self, execution: Execution, stream: int) -> str:
        data = output.heads(execution.output_path, settings.MAX_REPLY_OUTPUT_BYTES)[stream]
        return data.decode(errors="replace")

    def stdout(self, execution: Execution) -> str:
        return self._head(execution, 1)

    def stderr(self, execution: Execution) -> str:
        return self._head(execution, 2)
