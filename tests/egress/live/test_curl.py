"""The shell's curl, beside the real one in the container."""

import re
from pathlib import Path

import pytest

from isolates.shell import syntax
from isolates.shell.commands import COMMANDS
from isolates.shell.nodes import Simple, walk
from tests.egress.policies import allow, assign, make_policy, mark

_TEXT = Path(__file__).with_name("curl_cases.txt").read_text()
CASES = re.sub(
    r"\b([HS])(?=/|:9)", lambda found: f"http{'s' * (found[1] == 'S')}://a.example.test", _TEXT
).splitlines()


@pytest.mark.container
def test_it_answers_as_the_real_one_does(server, workspace):
    assign(workspace, make_policy(server, allow("*.example.test")))
    outcomes = {"container": {}, "shell": {}}
    for script in CASES:
        for backend, found in outcomes.items():
            result = workspace.exec(f"mkdir {(own := mark())}; cd {own}; {script}", backend=backend)
            shown = re.sub(r"-{24}[0-9a-f]{16}", "BOUNDARY", result["stdout"])
            found[script] = shown, result["exit_code"], result["error"]

    differing = [s for s in CASES if outcomes["shell"][s] != outcomes["container"][s]]
    assert not differing, "\n".join(
        f"{s}\n  {outcomes['shell'][s]}\n  {outcomes['container'][s]}" for s in differing
    )


def test_every_option_has_a_case():
    usage = COMMANDS["curl"]
    used = {
        option
        for script in CASES
        for node in walk(*syntax.parse(script))
        if isinstance(node, Simple) and node.name == "curl"
        for option, _ in usage.parse("curl", [word.text for word in node.words[1:]]).given
    }

    assert {option for option, _ in usage.options.spellings.values()} == used
