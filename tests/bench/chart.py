"""A bar chart of speeds, as SVG."""

from html import escape

ROW_HEIGHT, LABEL_WIDTH, MAX_BAR_WIDTH = 24, 330, 340


def render_chart(title: str, speeds: dict[str, float]) -> str:
    """Returns an SVG document with one bar for each entry of `speeds`, and a line at 1x."""
    scale = MAX_BAR_WIDTH / max([2.0, *speeds.values()])
    height = ROW_HEIGHT * (len(speeds) + 2)
    parts = [
        f'<rect width="100%" height="100%" fill="white"/><text x="8" y="18" font-weight="bold">{escape(title)}</text>'
    ]
    for row, (label, speed) in enumerate(speeds.items(), 1):
        top, color = ROW_HEIGHT * row + 6, "#2a7ab9" if speed >= 1 else "#c8553d"
        parts.append(
            f'<text x="{LABEL_WIDTH - 8}" y="{top + 13}" text-anchor="end">{escape(label)}</text>'
            f'<rect x="{LABEL_WIDTH}" y="{top}" width="{speed * scale:.1f}" height="17" fill="{color}"/>'
            f'<text x="{LABEL_WIDTH + max(speed, 1) * scale + 6:.1f}" y="{top + 13}">{speed:.2f}x</text>'
        )
    parts.append(
        f'<path d="M{LABEL_WIDTH + scale:.1f} {ROW_HEIGHT}V{height - ROW_HEIGHT + 6}" stroke="black" stroke-dasharray="3"/>'
        f'<text x="{LABEL_WIDTH + scale:.1f}" y="{height - 5}" text-anchor="middle">the best peer</text>'
    )
    size = f'width="{LABEL_WIDTH + MAX_BAR_WIDTH + 60}" height="{height}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
