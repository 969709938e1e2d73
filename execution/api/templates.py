"""The routes for a team's templates."""

from functools import partial

from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from rest_framework import serializers

from deskhand import records
from execution.services import templates
from workspaces.access import find_workspace
from workspaces.api.endpoint import Call, Endpoint, Json, route
from workspaces.api.parsing import StrictFields, Text
from workspaces.api.replies import render
from workspaces.models import validate_name

_ONE = "templates/(?P<template>[^/]+)"


class NewTemplate(StrictFields):
    name = Text(validators=[validate_name])
    workspace = Text(help_text="Its files and system files are saved.")
    replace = serializers.BooleanField(default=False, help_text="If the name is taken.")
    log_of = Text(default=None, allow_null=True, help_text="An execution, whose output is the log.")


class Templates(Endpoint, path="templates"):
    @route(templates.LIST, "List templates", lists=records.Template)
    def get(self, call: Call) -> Json:
        rows = templates.list_templates(call.actor)
        return call.page_of_rows(rows, "name", partial(render, records.Template))

    @route(
        templates.SAVE,
        "Save a workspace as a template",
        body=NewTemplate,
        replies={201: records.Template},
    )
    def post(self, call: Call) -> Json:
        """`left_out` lists the credentials, shell history and mounts that it does not carry."""
        source = find_workspace(call.actor, templates.SAVE, call.body.pop("workspace"))
        return render(records.Template, templates.save(call.actor, source, **call.body))


class OneTemplate(Endpoint, path=_ONE):
    @route(templates.READ, "Show a template", replies={200: records.Template})
    def get(self, call: Call, template: str) -> Json:
        return render(records.Template, templates.read(call.actor, template))

    @route(templates.DELETE, "Delete a template")
    def delete(self, call: Call, template: str) -> None:
        """Workspaces that were made from it lose nothing."""
        templates.delete(call.actor, template)


class Log(Endpoint, path=_ONE + "/log"):
    @route(
        templates.READ,
        "Read the log of a template's build",
        replies={(200, "text/plain"): OpenApiTypes.STR},
        operation_id="template_log",
    )
    def get(self, call: Call, template: str) -> HttpResponse:
        log = templates.read(call.actor, template).log
        return HttpResponse(log, content_type="text/plain; charset=utf-8")
