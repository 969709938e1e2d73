"""Before Python 3.11.5, `re` misreads a possessive group, and Debian 12 has 3.11.2."""

import re

from tests.parts import ROOT

POSSESSIVE_GROUP = re.compile(r"\(\?.*\)[*+?]\+")


def test_only_the_regex_package_is_given_one():
    """An atomic group, `(?>...)`, does the same in `re`."""
    packages = [path.parent for path in ROOT.glob("*/__init__.py") if path.parent.name != "tests"]
    sources = {path: path.read_text() for package in packages for path in package.rglob("*.py")}
    found = [path for path, source in sources.items() if POSSESSIVE_GROUP.search(source)]

    assert found
    assert [path for path in found if "\nimport re\n" in sources[path]] == []
