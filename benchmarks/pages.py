"""Pages of the web UI on a large folder and a long log, beside the same on small ones."""

import re
import subprocess
import sys
from collections.abc import Iterator
from functools import partial

import httpx

from benchmarks.history import with_files
from benchmarks.timing import Row, compare, timed
from tests.harness.server import Server

_TRIALS = 30
_EVENTS = {"long": 1_000_000, "short": 5000}
# In the short log too, each of these fills a page.
_FILTERS = {
    "reads hidden": "hide_reads=on",
    "denials": "outcome=denied",
    "workspace and family": "workspace=w3&action=file",
    "a rare actor": "actor=user:rare",
    "actor, action and outcome": "actor=agent0&action=file.read&outcome=allowed",
    "one day, 10 days ago": "since=11d&until=10d",
    "the last week": "since=7d&hide_reads=on",
    "a common text": "text=example.com",
}


def _signed_in(server: Server) -> httpx.Client:
    browser = httpx.Client(base_url=server.url, trust_env=False, timeout=120)
    browser.get("/login")
    fields = {"username": "admin", "password": server.admin_password}
    browser.post("/login", data=fields | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]})
    return browser


def _open(browser: httpx.Client, url: str, mark: str, least: int) -> None:
    """Follows a search for as long as the page's own script would."""
    found = 0
    while url and found < least:
        page = browser.get(url).raise_for_status().text
        found += page.count(mark)
        url = "".join(re.findall(r'href="([^"]+)" data-continue', page)).replace("&amp;", "&")
    if found < least:
        raise AssertionError(f"Only {found} rows were found.")


def _pair(
    browser: httpx.Client, urls: list[str], mark: str, least: int, trials: int = _TRIALS
) -> tuple[float, float]:
    large, small = (timed(partial(_open, browser, url, mark, least)) for url in urls)
    return compare(large, small, trials)


def audit_rows(browser: httpx.Client) -> Iterator[Row]:
    def both(query: str, trials: int = _TRIALS) -> tuple[float, float]:
        urls = [f"/teams/{team}/audit?{query}" for team in _EVENTS]
        return _pair(browser, urls, "<tr class=", 50, trials)

    for name, query in _FILTERS.items():
        yield Row(f"1,000,000 events / 5,000: {name}", *both(query), target=3)
    first = [f"/teams/{team}/audit?text=needle" for team in _EVENTS]
    yield Row("a rare text: the page opens", *_pair(browser, first, "<table", 1), target=3)
    yield Row("a rare text, until a page is full", *both("text=needle", 5))


def rows(server: Server) -> Iterator[Row]:
    browser = _signed_in(server)
    folders = [with_files(server, (f"d/f{n:06}" for n in range(size))) for size in (100_000, 200)]
    urls = [f"/teams/default/workspaces/{one.name}/files/d" for one in folders]
    yield Row("folder, 100,000 entries / 200", *_pair(browser, urls, "<tr><td>", 200), target=3)
    urls[0] += "?from=f099000"
    yield Row("the same, near its end", *_pair(browser, urls, "<tr><td>", 200), target=3)

    environment = server.environment | {"DJANGO_SETTINGS_MODULE": "config.settings"}
    for team, count in _EVENTS.items():
        command = [sys.executable, "-m", "benchmarks.long_log", team, str(count)]
        subprocess.run(command, env=environment, check=True)
    yield from audit_rows(browser)
