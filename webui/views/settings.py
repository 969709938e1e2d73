"""Configuring a workspace."""

import json
import re
from typing import Any

from django import forms
from django.http import HttpResponse

from egress.services import policies
from webui.forms import Lifetime, name_field, set_choices, show_errors_in, textarea
from webui.gate import WORKSPACE, Visit, page
from workspaces import hooks
from workspaces.access import Actor
from workspaces.api.workspaces import WorkspaceSettings, figures
from workspaces.forms import EditForm, checked_as
from workspaces.models import NO_NETWORK, Scope, Workspace
from workspaces.services import workspaces

_PLAIN = re.compile(r"(?![\"'#]|export )[^=]*")
_PAIR = re.compile(r"""(?:export ++)?("(?:[^"\\]|\\.)*+" *+|[^=]*+)=(.*)""")


def policy_choices(actor: Actor, *in_use: str) -> list[tuple[str, str]]:
    """Only an admin may list the team's policies, or assign one."""
    listed = policies.list_policies(actor) if actor.has(Scope.ADMIN) else []
    names = dict.fromkeys([NO_NETWORK, *in_use, *(policy["name"] for policy in listed)])
    meanings = {NO_NETWORK: "none (no network)", "all": "all (any public host)"}
    return [(name, meanings.get(name, name)) for name in names]


class Pairs(forms.CharField):
    """Takes NAME=value lines, as in a .env file. Text that a line cannot hold is a JSON string."""

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return "\n".join(
            f"{self._quoted(name, name)}={self._quoted(text, text[:1].replace('=', ''))}"
            for name, text in value.items()
        )

    @staticmethod
    def _quoted(text: str, judged: str) -> str:
        is_plain = text.isprintable() and text == text.strip() and _PLAIN.fullmatch(judged)
        return text if is_plain else json.dumps(text)

    @staticmethod
    def _unquoted(text: str, number: int) -> str:
        if (text := text.strip())[:1] == '"':
            try:
                return str(json.loads(text))
            except ValueError:
                message = f"Line {number} has a quoted text that is not a JSON string."
                raise forms.ValidationError(message) from None
        return text[1:-1] if len(text) > 1 and text[0] == text[-1] == "'" else text

    def to_python(self, value: Any) -> Any:
        if isinstance(value, dict):
            return value
        pairs = {}
        for number, line in enumerate(re.split("\r\n|\r|\n", (value or "").lstrip("\ufeff")), 1):
            if line.strip()[:1] in ("", "#"):
                continue
            if not (found := _PAIR.fullmatch(line.strip())):
                raise forms.ValidationError(f"Line {number} has no =. Write NAME=value.")
            pairs[self._unquoted(found[1], number)] = self._unquoted(found[2], number)
        return pairs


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
        help_text="Every command gets these, and agents can read them.",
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

    def check(self, cleaned: dict[str, Any]) -> None:
        sent = {name: cleaned[name] for name in self.changed_data}
        entries = [name for name in sent if name.startswith("egress")]
        assign = {name.partition("_")[2] or "default": sent.pop(name) for name in entries}
        if {*sent.get("backends", ())} == {*self.all_backends}:
            sent["backends"] = None  # This also offers backends that are added later.
        expiry = {"expires_at": sent.pop("expires_at")} if "expires_at" in sent else {}
        self.changes = checked_as(self, WorkspaceSettings(data=sent, partial=True)) | expiry
        self.changes |= {"assign": assign} if assign else {}


@page(WORKSPACE + "/settings", workspaces.UPDATE, "GET", "POST")
def configure(visit: Visit) -> HttpResponse:
    workspace = workspaces.read(visit.actor, visit.workspace)
    form = SettingsForm(visit.posted, visit.actor, workspace)
    if form.is_valid():
        with show_errors_in(form):
            if form.changes:
                workspaces.update(visit.actor, workspace, merge=True, **form.changes)
            return visit.done(
                "Saved." if form.changes else "Nothing changed.", f"{visit.url}/settings"
            )
        workspace.refresh_from_db()
    return visit.render("settings.html", form=form, figures=figures(workspace))
