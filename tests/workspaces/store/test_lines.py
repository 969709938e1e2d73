from hypothesis import given
from hypothesis import strategies as st

from workspaces.store.lines import changes

_LINES = st.lists(st.sampled_from("abcd"), max_size=20)


def longest_common(a, b):
    row = [0] * (len(b) + 1)
    for x in a:
        above, row = row, [0]
        for index, y in enumerate(b):
            row.append(above[index] + 1 if x == y else max(above[index + 1], row[-1]))
    return row[-1]


@given(_LINES, _LINES, st.integers(0, 3))
def test_the_changes_lead_to_the_new_file_and_are_the_fewest(old, new, context):
    found, rebuilt = changes(old, new, context), list(old)
    for was, now in reversed(found):
        rebuilt[was.start : was.stop] = new[now.start : now.stop]

    assert rebuilt == new
    assert len(old) - sum(len(change.old) for change in found) == longest_common(old, new)
