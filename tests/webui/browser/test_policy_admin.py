import pytest
from playwright.sync_api import expect

from tests.egress.policies import make_policy
from tests.harness.server import checked

pytestmark = [pytest.mark.browser, pytest.mark.container]


def test_the_rules_fit_the_window_and_enter_in_the_tester_saves_nothing(page, server):
    rule = {"action": "allow", "host": "artifacts.tools.example.com", "path_prefix": "/long" * 30}
    name = make_policy(server, rule)
    page.goto(f"/admin/egress/policy/?q={name}")
    page.get_by_role("link", name=name, exact=True).click()
    page.get_by_label("Add hosts to allow").fill("new.test")
    page.get_by_label("URL", exact=True).fill("new.test")
    page.keyboard.press("Enter")

    expect(page.locator("#tester .success")).to_contain_text("rule: allow new.test")
    expect(page.get_by_label("Add hosts to allow")).to_have_value("new.test")
    assert checked(server.api.get(f"/egress-policies/{name}"))["rules"] == [rule]
    page.set_viewport_size({"width": 1280, "height": 800})
    table = page.locator("#rules-group table").bounding_box()
    assert table["x"] + table["width"] <= 1280
