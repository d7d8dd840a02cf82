"""Draws ratios as bars on a logarithmic axis, to the right of 1 where benday is faster."""

import math

ROW, LEFT, DOUBLING, TOP = 18, 260, 90, 34
"""In pixels. `LEFT` is where a ratio of 1 lies."""
TICKS = (0.5, 1, 2, 4, 8, 16, 32)


def _x(ratio: float) -> float:
    return round(LEFT + DOUBLING * math.log2(ratio), 1)


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{words}</text>'


def draw(groups: dict[str, dict[str, float]]) -> str:
    rows: list[str] = []
    y = TOP
    for group, ratios in groups.items():
        rows.append(_text(8, y := y + ROW + 4, group, 'font-weight="bold"'))
        for name, ratio in ratios.items():
            start, end = sorted((LEFT, _x(ratio)))
            colour = "#2a7ab0" if ratio >= 1 else "#c8553d"
            y += ROW
            rows += [
                _text(16, y, name),
                f'<path d="M{start} {y - 11}H{end}v13H{start}z" fill="{colour}"/>',
                _text(end + 4, y, f"{ratio:.2f}"),
            ]
    width, height = _x(TICKS[-1]) + 50, y + ROW
    axis = [_text(8, 16, "The best peer's time over benday's")]
    for tick in TICKS:
        shade = "#444" if tick == 1 else "#ddd"
        axis.append(f'<path d="M{_x(tick)} {TOP + 4}V{height - 8}" stroke="{shade}"/>')
        axis.append(_text(_x(tick), TOP, str(tick), 'text-anchor="middle"'))
    size = f'width="{width}" height="{height}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([opening, f'<rect {size} fill="white"/>', *axis, *rows, "</svg>\n"])
