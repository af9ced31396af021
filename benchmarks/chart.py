"""Draws the README's chart."""


def noisy_neighbour(bars: list[tuple[str, float, float]]) -> str:
    """Each bar is a name, the p99 alone and the p99 beside the neighbour, in seconds."""
    longest = max(beside for _, _, beside in bars)
    height = 56 + 36 * len(bars)
    parts = [
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{height}" '
            'font-family="sans-serif" font-size="14" fill="#1f2328">'
        ),
        f'<rect width="720" height="{height}" fill="#fff"/>',
        (
            '<text x="12" y="26" font-weight="bold">'
            "p99 of a small request, while a neighbour multiplies 8192² matrices on the same GPU</text>"
        ),
    ]
    for i, (name, alone, beside) in enumerate(bars):
        top, width = 46 + 36 * i, max(2.0, 380 * beside / longest)
        colour = "#1a7f37" if i == len(bars) - 1 else "#8c959f"
        parts += [
            f'<text x="130" y="{top + 17}" text-anchor="end">{name}</text>',
            f'<rect x="140" y="{top}" width="{width:.0f}" height="24" fill="{colour}"/>',
            (
                f'<text x="{148 + width:.0f}" y="{top + 17}">'
                f"{beside * 1e3:.2f} ms ({beside / alone:.1f}× alone)</text>"
            ),
        ]
    return "\n".join([*parts, "</svg>\n"])
