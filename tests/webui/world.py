"""A team with something of everything, made through the services, and its pages as documents."""

import itertools
import json
import os
from html import escape
from html.parser import HTMLParser

from django.contrib.auth.models import User
from django.test import Client

from audit import chain
from audit.models import Event
from egress.services import policies
from execution.models import Execution
from execution.services import templates
from mounts.services import mounts, sources
from primitives import paths
from primitives.output import OutputWriter
from sharing.services import artifact_tokens, artifacts, assets, previews
from tests.egress.policies import allow
from workspaces.access import Actor
from workspaces.models import Member
from workspaces.services import forks, reading, snapshots, teams, tokens, uploads, workspaces
from workspaces.store import Author
from workspaces.stores import open_store

MARKUP = "\"'><x-evil onx=1>&amp;"
_numbers = itertools.count()


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html if isinstance(html, str) else html.content.decode())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, wanted, name):
        return [one[name] for tag, one in self.elements if tag == wanted and name in one]


class World:
    def __init__(self, name="crew"):
        self.team = teams.ensure(name, "test")
        self.actor = Actor("test", self.team.id)
        self.team_url = f"/teams/{name}"
        self.workspace = workspaces.create(self.actor, name="w")
        self.url = f"{self.team_url}/workspaces/w"

    def person(self, role, **fields):
        user = User.objects.create_user(f"{role}{next(_numbers)}", **fields)
        client = Client()
        client.user = user
        if role != "outsider":
            client.member = Member.objects.create(team=self.team, user=user, role=role)
        client.force_login(user)
        return client

    def write(self, path, data):
        upload = uploads.FileUpload(self.actor, self.workspace, paths.raw(path))
        upload.write(data)
        return upload.finish().revision.number

    def read(self, path):
        source = reading.Source(self.workspace, paths.raw(path))
        return b"".join(reading.open_file(self.actor, source).read())

    @property
    def head(self):
        with open_store(self.workspace) as store:
            return store.head().number

    def ran(self, name, source="true", printed=b"", path="made", workspace=None, **report):
        """What a command leaves behind that wrote its source to a file, or to a list of them."""

        def write(draft):
            for one in [path] if isinstance(path, str) else path:
                entry = draft.write(one.encode(), draft.staging.add([source.encode()]))
            return entry

        workspace = workspace or self.workspace
        with open_store(workspace) as store:
            revision, _ = store.edit(Author("test", "exec.commit", execution=name), write)
        execution = Execution.objects.create(
            workspace=workspace,
            name=name,
            actor=f"token:{MARKUP}#1",
            may_write=True,
            backend="shell",
            source=source,
            status="completed",
            revision=revision.number,
            report=json.dumps({"changes": {"added": 1}} | report),
        )
        execution.output_path.parent.mkdir(exist_ok=True)
        with execution.output_path.open("wb") as file:
            OutputWriter(file.fileno(), 1 << 30, True, os.getpid).write(1, printed)
        return execution

    def denied(self, host="a.test", port=443, execution="e", **detail):
        return chain.record(
            self.team.id,
            "token:agent#1",
            "egress.request",
            outcome="denied",
            workspace_id=self.workspace.id,
            workspace=self.workspace.name,
            target=f"{host}:{port}",
            execution=execution,
            detail={"host": host, "port": port, "backend": "shell", "method": "GET", **detail},
        )

    def events(self, action):
        return list(Event.objects.filter(team_id=self.team.id, action=action).order_by("seq"))

    def furnish(self):
        """Values for the parts of every address. All that an agent can choose holds markup."""
        path = f"d{MARKUP}/f{MARKUP}.md"
        self.write(path, f"# {MARKUP}\n[{MARKUP}]({MARKUP})\n".encode())
        trouble = {"error": {"code": "E", "message": MARKUP}, "conflicts": [MARKUP]}
        trouble["skipped"] = [{"path": MARKUP, "reason": MARKUP}]
        execution = self.ran("e", MARKUP, MARKUP.encode(), MARKUP, **trouble)
        execution.value_path.write_text(json.dumps(MARKUP))
        table = f"<table><tr><td colspan='{escape(MARKUP)}'>{escape(MARKUP)}{MARKUP}"
        shown = [{"image/png": "AAAA", "text/plain": MARKUP}, {"text/html": table}, {MARKUP: ""}]
        execution.results_path.write_text(json.dumps(shown))
        Execution.objects.filter(pk=execution.pk).update(tty=True, kernel="python", may_write=False)
        workspaces.update(self.actor, self.workspace, labels={MARKUP: MARKUP}, env={"A": MARKUP})
        self.denied(MARKUP)
        gone = workspaces.create(self.actor, name="gone")
        workspaces.delete(self.actor, gone)
        sources.create(self.actor, "s", "storage", "s")
        mount = mounts.create(self.actor, self.workspace, f"m{MARKUP}".encode(), "s")
        mounts.refresh(self.actor, self.workspace, mount.pk)
        fork = forks.fork(self.actor, self.workspace, "fork")
        for name, data in ((path, b"forked"), (f"{MARKUP}.o", b""), (".gitignore", b"*.o")):
            upload = uploads.FileUpload(self.actor, fork, paths.raw(name))
            upload.write(data + MARKUP.encode() * (name == path))
            upload.finish()
        return {
            "other": fork.name,
            "source": fork.name,
            "template": templates.save(self.actor, self.workspace, "t", log_of="e").name,
            "mount": mount.pk,
            "team": self.team.name,
            "workspace": "w",
            "path": path,
            "name": "e",
            "policy": policies.create(self.actor, "p", rules=[allow("b.test")])["name"],
            "artifact": artifacts.create(self.actor, self.workspace, "a", MARKUP).name,
            "key": artifact_tokens.create(self.actor, self.workspace, "a")[0].pk,
            "asset": assets.publish(self.actor, self.workspace, path.encode()).id.hex,
            "preview": previews.create(self.actor, self.workspace, 80).id.hex,
            "pid": 2,
            "index": 0,
            "stream": "stdout",
            "kind": "csv",
            "number": 2,
            "snapshot": snapshots.create(self.actor, self.workspace, "s").name,
            "seq": self.denied(reason=MARKUP, rule=MARKUP, **{MARKUP: [MARKUP]}).seq,
            "token": tokens.create(self.actor, MARKUP, ["read"], self.workspace)[0].pk,
            "member": self.person("editor").member.pk,
            "deleted": gone.id,
        }
