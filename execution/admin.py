import hashlib
import signal
from collections.abc import Callable
from functools import partial
from typing import Any

from django.conf import settings
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.forms import BaseInlineFormSet, model_to_dict
from django.http import HttpRequest
from django.urls import reverse

from audit.admin import ReadOnlyAdmin
from audit.chain import storable
from execution import output
from execution.models import Container, Execution, Kind, Module, NamedBackend, Template
from execution.services import backends, changes, executions, templates
from primitives.errors import DeskhandError
from workspaces.edit_admin import EditAdmin
from workspaces.forms import EditModelForm
from workspaces.placement import placement
from workspaces.services.teams import record_for_installation
from workspaces.signed_in import actor_name, actor_of, as_error_message


@admin.register(Container)
class ContainerAdmin(ReadOnlyAdmin):
    list_display = fields = ("name", "workspace", "renewed_at")
    list_filter = ("workspace__team",)
    list_select_related = ("workspace",)
    search_fields = ("name", "workspace__name")


@admin.register(Template)
class TemplateAdmin(ReadOnlyAdmin):
    list_display = ("name", "team", "size", "system_bytes", "created_by", "created_at")
    fields = (*list_display, "source", "backend", "image", "local_paths", "left_out", "log")
    list_filter = ("team",)
    list_select_related = ("team",)
    search_fields = ("name", "source")

    def view_on_site(self, template: Template) -> str:
        return reverse("webui:template", args=[template.team.name, template.name])

    def left_out(self, template: Template) -> str:
        return storable("\n".join(template.left_out))

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("execution.delete_template")

    def delete_model(self, request: HttpRequest, obj: Template) -> None:
        templates.delete(actor_of(request, obj.team_id), obj.name)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Template]) -> None:
        for template in queryset:
            self.delete_model(request, template)


@admin.register(Execution)
class ExecutionAdmin(ReadOnlyAdmin):
    list_display = ("name", "workspace", "actor", "backend", "status", "exit_code", "created_at")
    list_filter = ("status", "backend")
    list_select_related = ("workspace",)
    search_fields = ("name", "workspace__name", "actor", "source")
    exclude = ("key", "fingerprint", "active_in")
    readonly_fields = ("stdout", "stderr")
    actions = ("kill", "purge")
    show_full_result_count = False

    def view_on_site(self, execution: Execution) -> str:
        workspace = execution.workspace
        names = workspace.team.name, workspace.name, execution.name
        return "" if workspace.deleted_at else reverse("webui:execution", args=names)

    @admin.action(description="Kill the selected executions", permissions=["kill"])
    def kill(self, request: HttpRequest, queryset: QuerySet[Execution]) -> None:
        self._for_each(request, queryset, executions.kill, signal.SIGTERM)

    @admin.action(description="Erase the source and output of the selected", permissions=["purge"])
    def purge(self, request: HttpRequest, queryset: QuerySet[Execution]) -> None:
        self._for_each(request, queryset, changes.purge_execution)

    def _for_each(
        self, request: HttpRequest, rows: QuerySet[Execution], call: Callable[..., Any], *more: Any
    ) -> None:
        for execution in rows.select_related("workspace"):
            actor = actor_of(request, (workspace := execution.workspace).team_id)
            with as_error_message(request):
                placement.call_at_home(workspace, call, actor, workspace, execution.name, *more)

    def has_purge_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("workspaces.delete_workspace")

    def has_kill_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("workspaces.change_workspace")

    def _head(self, execution: Execution, stream: int) -> str:
        try:
            placement.fetch(execution.workspace)
        except DeskhandError as error:
            return error.message
        data = output.heads(execution.output_path, settings.MAX_REPLY_OUTPUT_BYTES)[stream]
        return data.decode(errors="replace")

    def stdout(self, execution: Execution) -> str:
        return self._head(execution, 1)

    def stderr(self, execution: Execution) -> str:
        return self._head(execution, 2)


class ModuleFormSet(BaseInlineFormSet):  # type: ignore[type-arg]
    def clean(self) -> None:
        super().clean()
        has_modules = any(form.has_changed() for form in self.forms)
        if has_modules and self.instance.kind != Kind.JAVASCRIPT:
            raise ValidationError("Only a JavaScript backend has modules.")


class ModuleInline(admin.StackedInline[Module, NamedBackend]):
    model = Module
    form = EditModelForm
    formset = ModuleFormSet
    extra = 0


@admin.register(NamedBackend)
class BackendAdmin(EditAdmin):
    list_display = ("id", "kind", "access", "memory_bytes", "timeout_ms", "image")
    list_filter = ("kind", "access")
    search_fields = ("id", "image")
    inlines = (ModuleInline,)

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> tuple[str, ...]:
        return ("id", "kind") if obj else ()

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        backend = form.instance
        # The log gets hashes, so that it shows which code was on offer without holding it.
        sources = backend.module_sources().items()
        modules = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in sources}
        detail: dict[str, Any] = {"after": model_to_dict(backend), "modules": modules}
        action = "backend.update" if change else "backend.create"
        record_for_installation(actor_name(request), action, backend.id, **detail)
        if form.has_changed():
            transaction.on_commit(partial(backends.stop_everywhere, backend))

    def delete_model(self, request: HttpRequest, obj: NamedBackend) -> None:
        record_for_installation(actor_name(request), "backend.delete", obj.id)
        NamedBackend.objects.filter(pk=obj.pk).delete()
        transaction.on_commit(partial(backends.stop_everywhere, obj))
