from contextlib import closing

import pytest

from tests.workspaces.store.writing import AUTHOR, folder_in_memory
from workspaces.store import Store


@pytest.fixture
def store():
    with (
        folder_in_memory() as folder,
        closing(Store.create(folder / "w" / "store.sqlite3", AUTHOR)) as created,
    ):
        yield created
