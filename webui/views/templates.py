"""A team's templates, and saving a workspace as one."""

from django import forms
from django.http import HttpResponse
from django.utils.safestring import mark_safe

from execution.services import templates
from primitives.output import Record
from webui.forms import name_field, show_errors_in
from webui.gate import TEAM, WORKSPACE, Visit, page
from webui.render.terminal import Terminal

_PAGE = 100


class SaveForm(forms.Form):
    name = name_field(label="Name of the template")
    replace = forms.BooleanField(label="Replace a template of that name", required=False)


@page(TEAM + "/templates", templates.LIST)
def listing(visit: Visit) -> HttpResponse:
    rows = templates.list_templates(visit.actor).filter(name__gte=visit.text("from"))
    found = list(rows.order_by("name")[: _PAGE + 1])
    following = found[_PAGE].name if found[_PAGE:] else None
    return visit.render("templates.html", rows=found[:_PAGE], following=following)


@page(TEAM + "/templates/<name:template>", templates.READ, name="template")
def show(visit: Visit, template: str) -> HttpResponse:
    found = templates.read(visit.actor, template)
    log = Terminal().step([Record(1, 1, found.log.encode(), 0)], is_last=True)
    return visit.render("template.html", one=found, log=mark_safe("".join(log)))


@page(TEAM + "/templates/<name:template>/delete", templates.DELETE, "POST")
def delete(visit: Visit, template: str) -> HttpResponse:
    templates.delete(visit.actor, template)
    return visit.done(f"Deleted the template {template}.", f"{visit.team_url}/templates")


@page(WORKSPACE + "/template", templates.SAVE, "GET", "POST")
def save(visit: Visit) -> HttpResponse:
    form = SaveForm(visit.posted, initial={"name": visit.workspace.name})
    if form.is_valid():
        with show_errors_in(form):
            made = templates.save(visit.actor, visit.workspace, **form.cleaned_data)
            return visit.done("Saved.", f"{visit.team_url}/templates/{made.name}")
    return visit.render("save_template.html", form=form)
