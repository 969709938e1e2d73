from contextlib import closing

import pytest

from tests.workspaces.store.writing import AUTHOR
from workspaces.store import Store


@pytest.fixture
def store(tmp_path):
    with closing(Store.create(tmp_path / "w" / "store.sqlite3", AUTHOR)) as created:
        yield created
