import re

import pytest

from tests.harness.programs import example


@pytest.mark.container
def test_one_url_under_three_policies(server):
    printed = example(server, "three_policies", "https://a.example.test/")

    assert re.findall(r"(?m)^\S+ \w+: (\w+)", printed) == [
        *("denied", "denied"),
        *("200", "denied"),
        *("200", "200"),
    ]
