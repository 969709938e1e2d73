import random
from types import SimpleNamespace

import pytest

from isolates.shell.git import history
from isolates.shell.git.object_store import Header


@pytest.mark.parametrize("clock", [lambda n: n, lambda n: n // 7, lambda n: 0, lambda n: n ^ 1])
def test_between_is_the_difference_of_two_ancestries(clock):
    """The clocks are right, coarse, stopped, and wrong by one commit."""
    chance = random.Random(1)
    for _ in range(200):
        headers, ancestry = [], []
        for n in range(40):
            parents = chance.sample(range(max(n - 6, 0), n), min(n, chance.choice([1, 1, 2])))
            headers.append(Header(None, parents, clock(n)))
            ancestry.append({n}.union(*(ancestry[parent] for parent in parents)))
        tips, stops = chance.sample(range(40), 2), chance.sample(range(40), chance.randrange(3))
        reached = [set().union(*(ancestry[n] for n in ends)) for ends in (tips, stops)]

        found = history.between(SimpleNamespace(header=headers.__getitem__), tips, stops)

        assert found == reached[0] - reached[1]
