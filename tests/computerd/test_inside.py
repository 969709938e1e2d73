"""What runs in a container, whose image may have Python 3.8."""

import ast

from tests.parts import ROOT

_NEWER = """removeprefix removesuffix is_relative_to with_stem bit_count pairwise cache to_thread
waitstatus_to_exitcode pidfd_open send_fds recv_fds randbytes strict process_group""".split()


def test_it_uses_nothing_of_a_newer_python():
    for path in (*ROOT.glob("computerd/inside/*.py"), ROOT / "primitives/frames.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(), feature_version=(3, 8))))
        used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        used |= {node.arg for node in nodes if isinstance(node, ast.keyword)}
        used |= {node.name for node in nodes if isinstance(node, ast.alias)}

        assert not used.intersection(_NEWER), path
