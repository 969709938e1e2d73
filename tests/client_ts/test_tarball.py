"""The packed client in a project outside the checkout, running the manual's snippets."""

import re

import pytest

from tests.client_ts.package import DENO, PACKAGE, report
from tests.examples.test_snippets import snippets
from tests.harness.programs import run

pytestmark = pytest.mark.container

# It reads the file, and then says the last thing that it was told.
MODEL = """
import { MockLanguageModelV3 } from "ai/test";
const model = new MockLanguageModelV3({
  doGenerate: async ({ prompt }) => ({
    content: prompt.length > 1
      ? [{ type: "text", text: JSON.stringify(prompt.at(-1)) }]
      : [{ type: "tool-call", toolCallId: "1", toolName: "read", input: '{"path": "data.csv"}' }],
    finishReason: { unified: prompt.length > 1 ? "stop" : "tool-calls", raw: undefined },
    usage: JSON.parse('{"inputTokens": {}, "outputTokens": {}}'),
    warnings: [],
  }),
});
"""


@pytest.fixture(scope="module")
def project(container_server, tarball, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "package.json").write_text('{"type": "module"}')
    options = ["--offline", "--no-audit", "--cache", tmp_path_factory.mktemp("npm")]
    run(container_server, "npm", "install", *options, tarball, cwd=folder)
    assert [path.name for path in folder.glob("node_modules/[!.]*")] == ["deskhand"]
    return folder


@pytest.fixture
def page(server, project):
    """Gives the page's snippets as one program, in a project that also has `ai`."""
    (link := project / "node_modules/ai").symlink_to(PACKAGE / "node_modules/ai")
    yield "\n".join([MODEL, *snippets(server, "docs/typescript.md", "ts")])
    link.unlink()


def test_the_readme_on_node_and_deno(server, project, tmp_path):
    (script,) = snippets(server, "README.md", "ts")
    (project / "readme.js").write_text(script)
    deno = ["env", f"DENO_DIR={tmp_path}", *DENO, "run", "--allow-net", "--allow-env"]

    assert run(server, "node", "readme.js", cwd=project).split() == ["42"]
    assert run(server, *deno, "readme.js", cwd=project).split() == ["42"]
    with pytest.raises(AssertionError, match="NotCapable: Requires net access") as refused:
        run(server, *(word for word in deno if word != "--allow-net"), "readme.js", cwd=project)
    assert "Unreachable" not in str(refused.value)
    server.api.delete("/workspaces/hello").raise_for_status()


def test_the_clients_page(server, project, page):
    (project / "data.csv").write_text("north,south\n")
    (project / "page.js").write_text(page)
    printed = " ".join(run(server, "node", "page.js", cwd=project).split())
    expected = r"42 1 2 3 /workspace/data.csv Not there {.*north,south.*} Ada Hi Ada 42 http://\S+"

    assert re.fullmatch(expected, printed), printed
    assert (project / "copy.csv").read_text() == "north,south\n"


@pytest.mark.thorough
def test_the_packed_types_fit_the_page_and_refuse_mistakes(server, project, page):
    mistakes = ['workspace.exec("true", { timeout: 1 })', "result.exitCode", "cell.status === 'ok'"]
    refused = "".join(f"// @ts-expect-error\n{mistake};\n" for mistake in mistakes)
    (project / "page.ts").write_text(page + refused)
    (project / "alone.ts").write_text('export * from "deskhand";')
    tsc = [PACKAGE / "node_modules/.bin/tsc", "--strict", "--noEmit", "--module", "nodenext"]

    assert report(server, *tsc, "--skipLibCheck", "page.ts", cwd=project).strip() == ""
    assert report(server, *tsc, "alone.ts", cwd=project).strip() == ""  # It has no types of Node.
