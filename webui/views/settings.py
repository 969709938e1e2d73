"""Configuring and deleting a workspace."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse

from egress.decision import DIRECT
from egress.services import policies
from webui.forms import VERBATIM, Lifetime, name_field, set_choices, show_errors_in, textarea
from webui.gate import WORKSPACE, Visit, page
from webui.pairs import Pairs, Reading
from webui.render.plain import visible
from workspaces import hooks
from workspaces.access import Actor
from workspaces.api.workspaces import WorkspaceSettings, figures
from workspaces.forms import EditForm, checked_as
from workspaces.models import NO_NETWORK, Scope, Workspace
from workspaces.services import workspaces

_NOTES = 10


def policy_choices(actor: Actor, *in_use: str) -> list[tuple[str, str]]:
    """Only an admin may list the team's policies, or assign one. A direct one needs more."""
    listed = policies.list_policies(actor) if actor.has(Scope.ADMIN) else []
    listed = [one for one in listed if one["mode"] != DIRECT or actor.has(Scope.OPERATOR)]
    names = dict.fromkeys([NO_NETWORK, *in_use, *(policy["name"] for policy in listed)])
    meanings = {NO_NETWORK: "none (no network)", "all": "all (any public host)"}
    return [(name, meanings.get(name, name)) for name in names]


class Lines(forms.CharField):
    def to_python(self, value: Any) -> Any:
        return [line.strip() for line in (value or "").splitlines() if line.strip()]


class SettingsForm(EditForm, forms.Form):
    name = name_field(autofocus=False, help_text="Agents use it in their URLs.")
    backends = forms.MultipleChoiceField(
        widget=forms.CheckboxSelectMultiple,
        required=False,
        help_text="With none, it holds files only.",
    )
    egress = forms.ChoiceField(label="Network policy")
    env = Pairs(
        label="Environment",
        required=False,
        widget=textarea(4, "NAME=value"),
        help_text="Every command gets these, and agents can read them. You can paste a .env file. "
        "Text in single quotes is kept exactly.",
    )
    labels = Pairs(required=False, widget=textarea(2, "project=billing"))
    local_paths = Lines(
        required=False,
        widget=textarea(2, "**/node_modules"),
        help_text="One on each line. They are kept with the system files, and have no history.",
    )
    keep_system = forms.BooleanField(
        label="Keep system files",
        required=False,
        help_text="Installed packages, dotfiles and local paths outlast the container. Turning "
        "this off discards them.",
    )
    skills = forms.BooleanField(
        required=False, help_text="Mounts a guide for agents at /workspace/.agents/skills."
    )

    def __init__(self, data: Any, actor: Actor, workspace: Workspace) -> None:
        self.all_backends = hooks.execution.backend_names()
        plain = ("name", "env", "labels", "skills", "keep_system")
        initial = {name: workspaces.setting(workspace, name) for name in plain}
        initial |= {f"egress_{name}": workspace.egress.get(name, "") for name in self.all_backends}
        initial["backends"] = hooks.execution.backend_names(workspace)
        initial["egress"] = workspace.policy_for("")
        initial["local_paths"] = "\n".join(workspace.local_paths)
        initial["expires_at"] = Lifetime.KEEP if workspace.expires_at else ""
        super().__init__(data, initial=initial)
        choices = policy_choices(actor, *workspace.egress.values())
        set_choices(self, "backends", [(name, name) for name in self.all_backends])
        set_choices(self, "egress", choices)
        for name in self.all_backends:
            self.fields[f"egress_{name}"] = forms.ChoiceField(
                label=name, choices=[("", "The same"), *choices], required=False
            )
        self.fields["expires_at"] = Lifetime(workspace.expires_at, label="Delete it automatically")

    @property
    def overrides(self) -> list[forms.BoundField]:
        return [self[f"egress_{name}"] for name in self.all_backends]

    @property
    def notes(self) -> list[str]:
        """Says how lines were read that could mean something else."""
        edited = [self[name] for name in ("env", "labels") if name in self.changed_data]
        return [
            f"{one.label}, {note}"
            for one in edited
            for note in Reading().read(one.data or "").notes
        ]

    def check(self, cleaned: dict[str, Any]) -> None:
        sent = {name: cleaned[name] for name in self.changed_data}
        entries = [name for name in sent if name.startswith("egress")]
        assign = {name.partition("_")[2] or "default": sent.pop(name) for name in entries}
        if {*sent.get("backends", ())} == {*self.all_backends}:
            sent["backends"] = None  # This also offers backends that are added later.
        expiry = {"expires_at": sent.pop("expires_at")} if "expires_at" in sent else {}
        self.changes = checked_as(self, WorkspaceSettings(data=sent, partial=True)) | expiry
        self.changes |= {"assign": assign} if assign else {}


class DeleteForm(forms.Form):
    confirm = forms.CharField()

    def __init__(self, data: Any, workspace: Workspace) -> None:
        super().__init__(data)
        self._name, field = workspace.name, self.fields["confirm"]
        field.label = f"Type {workspace.name} to confirm"
        # The browser then refuses a slip itself, which keeps what is typed in the other form.
        pattern = rf"\s*{workspace.name.replace('.', '[.]')}\s*"
        field.widget.attrs |= VERBATIM | {"pattern": pattern, "title": workspace.name}

    def clean_confirm(self) -> None:
        if self.cleaned_data["confirm"] != self._name:
            raise forms.ValidationError(f"To delete it, type its name: {self._name}.")


def _render(visit: Visit, form: SettingsForm, deletion: DeleteForm) -> HttpResponse:
    status = 400 if deletion.errors else 200
    shown = {"form": form, "deletion": deletion, "figures": figures(visit.workspace)}
    return visit.render("settings.html", status, **shown)


@page(WORKSPACE + "/settings", workspaces.UPDATE, "GET", "POST")
def configure(visit: Visit) -> HttpResponse:
    workspace = workspaces.read(visit.actor, visit.workspace)
    form = SettingsForm(visit.posted, visit.actor, workspace)
    if form.is_valid():
        with show_errors_in(form):
            if form.changes:
                workspaces.update(visit.actor, workspace, merge=True, **form.changes)
            said = "Saved." if form.changes else "Nothing changed."
            response = visit.done(said, f"{visit.url}/settings")
            if notes := form.notes:
                more = (
                    [f"{len(notes) - _NOTES} more notes are not shown."] if notes[_NOTES:] else []
                )
                messages.warning(visit.request, visible(" ".join(notes[:_NOTES] + more)))
            return response
        workspace.refresh_from_db()
    return _render(visit, form, DeleteForm(None, workspace))


@page(WORKSPACE + "/delete", workspaces.DELETE, "POST")
def delete(visit: Visit) -> HttpResponse:
    workspace = visit.workspace
    form = DeleteForm(visit.posted, workspace)
    if not form.is_valid():
        return _render(visit, SettingsForm(None, visit.actor, workspace), form)
    workspaces.delete(visit.actor, workspace)
    until = f"{workspace.erased_at:%Y-%m-%d %H:%M} UTC"
    return visit.done(
        f"Deleted {workspace}. An admin can bring it back until {until}.", visit.team_url
    )
