"""Ratios and their targets as an SVG picture."""

from collections.abc import Iterator, Sequence
from html import escape

from benchmarks.timing import Row

_LABELS, _UNIT, _LINE, _TOP, _WIDEST = 430, 70, 22, 34, 6


def _marks(row: Row, y: int) -> Iterator[str]:
    ratio = row.ours / row.baseline
    length, colour = min(ratio, _WIDEST) * _UNIT, "#2f6fb3" if row.is_met else "#c2571a"
    yield f'<text x="{_LABELS - 8}" y="{y + 12}" text-anchor="end">{escape(row.work)}</text>'
    yield f'<rect x="{_LABELS}" y="{y}" width="{length:.0f}" height="15" fill="{colour}"/>'
    target = (row.target or 0) * _UNIT
    yield f'<rect x="{_LABELS + target - 1:.0f}" y="{y - 2}" width="2" height="19"/>'
    yield f'<text x="{_LABELS + max(length, target) + 6:.0f}" y="{y + 12}">{ratio:.2f}</text>'


def svg(rows: Sequence[Row]) -> str:
    rows = [row for row in rows if row.target]
    width, height = _LABELS + _WIDEST * _UNIT + 50, _TOP + _LINE * len(rows) + 8
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        'font-family="sans-serif" font-size="12" fill="#222">',
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        f'<text x="{_LABELS}" y="18">Deskhand over its baseline. The tick is the target.</text>',
        *(mark for at, row in enumerate(rows) for mark in _marks(row, _TOP + at * _LINE)),
    ]
    return "\n".join([*lines, "</svg>\n"])
