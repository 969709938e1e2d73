import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.parts import need_program
from workspaces.store.line_merge import merge_cleanly

# Few distinct lines make many equally short diffs, among which git's choice decides the result.
_LINES = st.lists(st.sampled_from([b"a\n", b"b\n", b"c\n", b"}\n", b"\n", b"d\r\n"]), max_size=40)
_EDITS = st.lists(
    st.tuples(st.integers(0, 40), st.integers(0, 3), _LINES.map(lambda x: x[:3])), max_size=3
)


def _edited(lines, edits, has_end):
    lines = list(lines)
    for at, count, new in edits:
        lines[at : at + count] = new
    return b"".join(lines) if has_end else b"".join(lines).removesuffix(b"\n")


@settings(max_examples=5 * settings().max_examples)
@given(_LINES, _EDITS, _EDITS, st.lists(st.integers(0, 7), min_size=3, max_size=3))
def test_it_merges_as_git_merge_file_does(tmp_path_factory, lines, ours, theirs, ends):
    folder = tmp_path_factory.getbasetemp()
    versions = [_edited(lines, *side) for side in zip(([], ours, theirs), ends, strict=True)]
    for name, data in zip(("base", "ours", "theirs"), versions, strict=True):
        (folder / name).write_bytes(data)
    command = [need_program("git"), "merge-file", "-pq", "ours", "base", "theirs"]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False)

    assert merge_cleanly(*versions) == (None if done.returncode else done.stdout)
