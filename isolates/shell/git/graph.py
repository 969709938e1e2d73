"""The lines at the left of `git log --graph`.

Each lane leads to a commit that is yet to be shown. An edge is at a position in the row, and
moves left until it is at twice the number of its lane.
"""

from isolates.shell.git.objects import Id


class Graph:
    def __init__(self) -> None:
        self._lanes: list[Id] = []
        self._before: list[Id] = []
        self._edges: dict[int, int] = {}
        self._slanted: dict[int, int] = {}  # These are the last row's edges, if it moved any.
        # If the last row forked, this says where and how widely.
        self._forked: tuple[int, int] | None = None
        self._opening: list[str] = []  # These rows make room for a merge of many parents.
        self._rows: list[str] = []
        self.width = 0

    def _assign_lanes(self, oid: Id, parents: list[Id]) -> tuple[bool, int]:
        """Returns whether a merge leans left, and how many edges it adds at its right."""
        self._lanes, self._edges, self.width = [], {}, 0
        leans, added = False, 0
        for at, lane in enumerate(self._before + [oid] * (oid not in self._before)):
            self.width += 2 * (lane == oid and not parents)
            for number, target in enumerate(parents if lane == oid else [lane]):
                if target not in self._lanes:
                    self._lanes.append(target)
                goal = self._lanes.index(target)
                if lane == oid and len(parents) > 1 and not number:
                    leans = at > goal
                    added = len(parents) - 1 - leans
                    self._edges[self.width - leans * max(2 * (at - goal) - 3, 1)] = goal
                    self.width += 2 * (not leans)
                elif added > 0 and self._edges.get(self.width - 2) == goal:
                    added = -1
                else:
                    self._edges[self.width] = goal
                    self.width += 2
        return leans, added

    def _fork(self, here: int, count: int, parents: list[Id], leans: bool, added: int) -> str:
        row = ""
        for at in range(here):
            gap = "_" if parents[0] in self._before[:at] else " "
            row += "|" + ("" if leans and at == here - 1 else gap)
        row += ("/|" if leans else "|") + " ".join("\\" * (len(parents) - 1 - leans))
        row += " " * (added >= 0)
        return row + ("\\ " if added > 0 else "| ") * (count - here - 1)

    def _move_left(self) -> str:
        moved: dict[int, int] = {}
        long_at = long_goal = -1  # One edge in a row may cross many lanes.
        for at, goal in sorted(self._edges.items()):
            if at == 2 * goal:
                moved[at] = goal
            elif moved.get(at - 1) != goal:
                crosses = at - 1 in moved
                moved[at - 1 - crosses] = goal
                if long_at < 0:
                    long_at, long_goal = at - crosses, goal
                    moved |= dict.fromkeys(range(2 * goal + 3, at - 2, 2), goal)
        self._slanted, self._edges, row = moved, dict(moved), ""
        for at, goal in sorted(moved.items()):
            is_flat = at != 2 * goal and goal == long_goal and at != long_at - 1
            row = row.ljust(at) + ("|" if at == 2 * goal else "_" if is_flat else "/")
            if at != 2 * goal + 3 if is_flat else at != 2 * goal and "_" in row and at < long_at:
                del self._edges[at]
        return row

    def enter(self, oid: Id, parents: list[Id], after_gap: bool) -> None:
        self._before = self._lanes
        leans, added = self._assign_lanes(oid, parents)
        shown = self._before + [oid] * (oid not in self._before)
        here, dashes = shown.index(oid), 2 * (len(parents) - 2 - leans)
        forked, slanted = (None, {}) if after_gap else (self._forked, self._slanted)
        right = range(here + 1, len(shown))
        self._opening = []
        for step in range(dashes if right else 0):
            signs = ["\\" if step or (forked and forked[0] < at) else "|" for at in right]
            self._opening.append("| " * here + "|" + " " * step + " " + " ".join(signs))
        if self._opening:
            forked, slanted = None, {}

        def sign(at: int) -> str:
            if at == here:
                return "*" + "-" * (dashes - 1) + "." * (dashes > 0)
            if at > here and added > 0:
                return "\\" if added > 1 or (forked and forked[1] > 0 and forked[0] < at) else "|"
            return "/" if slanted.get(2 * at + 1) == at > self._edges.get(2 * at, -1) else "|"

        self._rows, self._slanted = [" ".join(map(sign, range(len(shown))))], {}
        if len(parents) > 1:
            self._rows.append(self._fork(here, len(shown), parents, leans, added))
        while any(goal != at // 2 for at, goal in self._edges.items()):
            self._rows.append(self._move_left())
        self._forked = (here, added) if len(parents) > 1 and not self._slanted else None

    def gap(self) -> str:
        """Draws the blank line before a commit."""
        return ("| " * len(self._before)).ljust(self.width)

    def row(self) -> str:
        return (self._rows.pop(0) if self._rows else "| " * len(self._lanes)).ljust(self.width)

    def beside(self, text: str) -> str:
        """Draws beside the text of a commit, and then any rows that are left over."""
        lines, self._opening = [row.ljust(self.width) for row in self._opening], []
        lines += [self.row() + line for line in text.removesuffix("\n").split("\n")]
        lines += [self.row() for _ in list(self._rows)]
        return "\n".join(lines) + "\n" * text.endswith("\n")
