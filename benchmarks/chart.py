"""Draw the docs' chart from saved figures: python -m benchmarks.chart FIGURES.json > docs/images/speed.svg"""

import json
import math
import sys
from html import escape
from pathlib import Path

RIVALS = ("deja-vu", "Hugging Face's funes", "sentence-transformers")
UNITS, RATE = ("s", "ms", "windows/s"), "/s"
EVEN_PX, DECADE_PX, ROW_PX, TOP_PX = 510, 120, 44, 48


def speed_ups(saved: dict[str, list[dict]]) -> list[tuple[str, str, float]]:
    rows = []
    for figure in (figure for figures in saved.values() for figure in figures):
        if (figure["against"] or "").startswith(RIVALS) and figure["unit"] in UNITS:
            ratio = figure["value"] / figure["against_value"]
            rows.append((figure["name"], figure["against"], ratio if figure["unit"].endswith(RATE) else 1 / ratio))
    return sorted(rows, key=lambda row: -row[2])


def draw(rows: list[tuple[str, str, float]]) -> str:
    height = TOP_PX + ROW_PX * len(rows) + 28
    parts = ['<text x="16" y="28" font-weight="bold">Times faster than the rival, side by side (log scale)</text>']
    for decade in range(-1, 3):
        x = EVEN_PX + decade * DECADE_PX
        parts.append(f'<path d="M{x} {TOP_PX}V{height - 28}" stroke="#ccc"/>')
        parts.append(f'<text x="{x}" y="{height - 10}" text-anchor="middle" fill="#666">{10**decade}x</text>')
    for number, (name, rival, times) in enumerate(rows):
        y, length = TOP_PX + number * ROW_PX, round(DECADE_PX * math.log10(times))
        parts += [
            f'<text x="16" y="{y + 18}">{escape(name[0].upper() + name[1:])}</text>',
            f'<text x="16" y="{y + 34}" fill="#666" font-size="12">against {escape(rival)}</text>',
            f'<path d="M{EVEN_PX} {y + 22}h{length}" stroke="#0f766e" stroke-width="22"/>',
            f'<text x="{EVEN_PX + max(length, 0) + 8}" y="{y + 27}">{times:.{1 if times < 10 else 0}f}x</text>',
        ]
    size = f'width="{EVEN_PX + 2 * DECADE_PX + 120}" height="{height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14">'
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *parts, "</svg>"])


print(draw(speed_ups(json.loads(Path(sys.argv[1]).read_text()))))
