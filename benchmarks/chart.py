#!/usr/bin/env python3
"""Draws the README's chart from the manual's table of real models.

Usage: chart.py <docs/performance.md >docs/real-models.svg
"""

import re
import sys

TITLE = "Time of a call on an H100, in bfloat16, beside torch.compile with a CUDA graph"
ROW = re.compile(r"^\| (.+?) \| (.+?) \| PyTorch (.+?) \| ([\d.]+)× as fast \|", re.MULTILINE)
WIDTH, BARS_START, PEER_LENGTH, ROW_HEIGHT = 760, 240, 340, 46


def bar(top: int, length: float, colour: str, caption: str) -> str:
    return (
        f'<rect x="{BARS_START}" y="{top}" width="{length:.0f}" height="16" fill="{colour}"/>'
        f'<text x="{BARS_START + length + 8:.0f}" y="{top + 13}">{caption}</text>'
    )


def draw(rows: list[tuple[str, str, str, str]]) -> str:
    """The models' times are far apart, so each pair of bars is scaled to the peer's time."""
    height = 50 + ROW_HEIGHT * len(rows)
    parts = [
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
            'font-family="sans-serif" font-size="13" fill="#1f2328">'
        ),
        f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>',
        f'<text x="12" y="26" font-size="14" font-weight="bold">{TITLE}</text>',
    ]
    for index, (work, ours, theirs, ratio) in enumerate(rows):
        top = 46 + ROW_HEIGHT * index
        parts += [
            f'<text x="{BARS_START - 10}" y="{top + 21}" text-anchor="end">{work}</text>',
            bar(top, PEER_LENGTH / float(ratio), "#1a7f37", f"tessera {ours}, {ratio}× as fast"),
            bar(top + 18, PEER_LENGTH, "#8c959f", f"PyTorch {theirs}"),
        ]
    return "\n".join([*parts, "</svg>"])


def main() -> None:
    models, _, _ = sys.stdin.read().partition("### On the CPU")
    print(draw(ROW.findall(models)))


main()
