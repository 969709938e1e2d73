"""The manual's relative links lead to files and headings that exist."""

import re

import pytest

from tests.parts import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("client*/README.md"), *sorted(ROOT.glob("docs/**/*.md"))]


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """Gives each link's file, and its anchor or an empty string."""
    for path, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_resolves(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]

    assert broken == []


def test_the_readme_leads_to_every_page():
    linked = {target for target, _ in links(ROOT / "README.md")}

    assert set(ROOT.glob("docs/**/*.md")) - linked == set()
