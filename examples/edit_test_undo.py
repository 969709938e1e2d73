"""Fixes a bug in a repository, tests it in the container, and takes the fix back."""

from deskhand import Deskhand

BUGGY = "def add(a, b):\n    return a - b\n"
TEST = """import unittest
from sums import add

class Sums(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(1, 2), 3)
"""

workspace = Deskhand().workspace("example-undo", expires_in=3600)
workspace.files.write("sums.py", BUGGY)
workspace.files.write("test_sums.py", TEST)
workspace.exec("git init -q; git add .; git commit -qm 'Add sums' --allow-empty").check()


def test() -> str:
    return "pass" if workspace.exec("python3 -B -m unittest").ok else "fail"


print("At first, the tests", test())
fix = workspace.exec("sed -i 's/a - b/a + b/' sums.py").check()
for difference in workspace.execution(fix.id).diff():
    print(difference.patch)
print("With the fix, they", test())
workspace.undo(fix)
print("After the undo, they", test())
