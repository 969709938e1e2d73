from typing import Any

from django.contrib import admin
from django.db.models import Count, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Now
from django.http import HttpRequest
from django.template.defaultfilters import filesizeformat
from django.urls import reverse
from django.utils.html import format_html

from audit.admin import ReadOnlyAdmin
from cluster.models import Node
from execution.models import Execution
from workspaces.models import Workspace
from workspaces.services.teams import record_for_installation
from workspaces.signed_in import actor_name


@admin.register(Node)
class NodeAdmin(ReadOnlyAdmin):
    list_display = fields = (
        *("name", "state", "url", "version", "workspaces", "running"),
        *("unshipped", "free_disk", "expires_at"),
    )
    search_fields = ("name", "url")
    actions = ("forget",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Node]:
        homed = Workspace.objects.filter(home=OuterRef("pk")).values("home")
        count = Subquery(homed.annotate(count=Count("*")).values("count"))
        return Node.objects.annotate(homed=count, is_alive=Q(expires_at__gt=Now()))

    def state(self, node: Any) -> str:
        if not node.is_alive:
            return "down"
        return "draining" if node.is_draining else "ready" if node.is_ready else "not ready"

    def workspaces(self, node: Any) -> str:
        url = reverse("admin:workspaces_workspace_changelist")
        return format_html('<a href="{}?home={}">{}</a>', url, node.pk, node.homed or 0)

    def running(self, node: Node) -> int:
        return Execution.objects.active().filter(workspace__home=node.pk).count()

    def free_disk(self, node: Node) -> str:
        return filesizeformat(node.free_bytes)

    def has_forget_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("cluster.delete_node")

    @admin.action(description="Forget the selected nodes that are down", permissions=["forget"])
    def forget(self, request: HttpRequest, queryset: QuerySet[Node]) -> None:
        for node in Node.objects.lapsed().filter(pk__in=queryset.values("pk")):
            record_for_installation(actor_name(request), "node.forget", node.name)
            node.delete()
