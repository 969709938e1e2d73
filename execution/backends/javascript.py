"""The JavaScript backend."""

from contextlib import closing
from dataclasses import replace
from functools import partial

import deno

from execution import trusted
from execution.backends.base import Channel, Invocation, Result
from execution.backends.git import Git
from execution.backends.isolate import IsolateBackend, store_value
from isolates.files import Files
from isolates.host import Ending, Run
from isolates.javascript.modules import Modules
from isolates.javascript.trusted import Functions, TrustedCalls
from isolates.network import Network
from primitives import frames
from primitives.errors import DeskhandError
from workspaces import hooks
from workspaces.api.parsing import parse_json_value


class JavaScriptBackend(IsolateBackend):
    summary = (
        "`command` is an ES module with fetch and node:fs, and no npm packages. Its default "
        "export is the result."
    )

    def why_unavailable(self, *, may_be_stale: bool = False) -> str | None:
        try:
            deno.find_deno_bin()
        except FileNotFoundError:
            return "The deno package is installed without its program."
        return None

    def serve(self, run: Run, invocation: Invocation, view: Files, network: Network) -> Ending:
        sharing = hooks.sharing.for_isolate(invocation.execution, run, view, invocation.cwd)
        built_in = sharing.exports()
        built_in["git"] = Git(invocation, run, view, self.limits).exports()
        # An operator's module takes the place of a built-in one of the same name.
        functions = {**trusted.guarded(built_in), **trusted.bind(invocation.execution, run, view)}
        modules = Modules(view, self.config.module_sources, self.limits)
        return self._serve(run, invocation, functions, view, modules, network)

    def _serve(
        self, run: Run, invocation: Invocation, functions: Functions, *providers: object
    ) -> Ending:
        # A tool bounds its own output, which JSON can make six times as long. To refuse it here
        # would hide a change that has been made.
        value_bytes = self.limits.value_bytes * (8 if invocation.code_mode else 1)
        calls = TrustedCalls(functions, replace(self.limits, value_bytes=value_bytes))
        request = {
            "source": invocation.execution.source,
            "cwd": invocation.cwd,
            "env": invocation.env,
            "input": invocation.input,
            "read_only": self.config.is_read_only,
            "code_mode": bool(invocation.code_mode),
            "trusted": calls.exports(),
            "value_bytes": self.limits.value_bytes,
        }
        start = frames.encode(request, invocation.stdin)
        ending = run.serve(start, invocation.timeout_ms, calls, *providers, counts_calls=True)
        try:
            parse_json_value(ending.value or b"null", "The result")
        except DeskhandError as error:
            return Ending.failure(error)
        return ending

    def run(self, invocation: Invocation, channel: Channel) -> Result:
        if not invocation.code_mode:
            return super().run(invocation, channel)
        with closing(hooks.toolkit.code_mode(invocation, self.limits.value_bytes)) as mode:
            serve = partial(self._serve, invocation=invocation, functions=mode.functions())
            ending, result = self.in_isolate(channel, serve)
        try:
            store_value(invocation.execution, ending.value)
        except DeskhandError as error:
            return result.with_error(error)
        return result
