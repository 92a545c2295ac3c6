"""The comparisons as an SVG: a panel for each, with bars from zero and a whisker for the range."""

from collections.abc import Iterable, Iterator
from html import escape

from benchmarks.report import GATEWAY, Row, number

COLUMNS, PANEL, MARGIN = 2, 450, 20
LABEL, BAR = 175, 195  # widths
HEADING, LINE, GAP = 42, 22, 18  # heights
STYLE = """
text { font: 12px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 13px; font-weight: 600 }
.note { fill: #59636e }
.ours { fill: #0969da }
.peer { fill: #afb8c1 }
line { stroke: #1f2328 }
"""


def svg(rows: Iterable[Row]) -> str:
    compared = [row for row in map(_beside_peers, rows) if len(row.values) > 1]
    parts, top = [], MARGIN
    for first in range(0, len(compared), COLUMNS):
        band = compared[first : first + COLUMNS]
        for column, row in enumerate(band):
            place = f"translate({MARGIN + column * PANEL} {top})"
            parts += [f'<g transform="{place}">', *_panel(row), "</g>"]
        top += HEADING + LINE * max(len(row.values) for row in band) + GAP
    size = f'viewBox="0 0 {2 * MARGIN + COLUMNS * PANEL} {top}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img">',
            "<title>The gateway beside its peers: medians and ranges</title>",
            f"<style>{STYLE}</style>",
            '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )


def _beside_peers(row: Row) -> Row:
    """The row with the gateway and its peers alone, and empty unless a target compares them."""

    def is_peer(system: str | None) -> bool:
        return any(name in (system or "") for name in ("Connect", "Camel"))

    targets = tuple(each for each in row.targets if is_peer(each.times))
    values = {k: v for k, v in row.values.items() if targets and (k == GATEWAY or is_peer(k))}
    return Row(row.figure, row.unit, targets, values)


def _panel(row: Row) -> Iterator[str]:
    better = "more" if row.targets[0].is_floor else "less"
    yield f'<text class="title" y="14">{escape(row.figure)}</text>'
    yield f'<text class="note" y="31">{escape(row.unit)}; {better} is better</text>'
    scale = BAR / max(max(values) for values in row.values.values())
    for place, (system, values) in enumerate(row.values.items()):
        y, median = HEADING + place * LINE, row.median(system)
        low, high = (LABEL + scale * each for each in (min(values), max(values)))
        kind, width = "ours" if system == GATEWAY else "peer", scale * median
        yield f'<text y="{y + 12}">{escape(system)}</text>'
        yield f'<rect class="{kind}" x="{LABEL}" y="{y}" width="{width:.1f}" height="16"/>'
        yield f'<line x1="{low:.1f}" x2="{high:.1f}" y1="{y + 8}" y2="{y + 8}"/>'
        yield f'<text x="{high + 6:.1f}" y="{y + 12}">{number(median)}</text>'
