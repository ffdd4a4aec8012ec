"""Draw speed ratios as an SVG bar chart, with a panel for each number of threads."""

import math

# For each network, a ratio for each series.
Panel = dict[str, list[float]]

COLOURS = ("#2a6fbb", "#e08a2e")
LABEL_WIDTH, PANEL_WIDTH, GAP = 130, 320, 50
TOP, BOTTOM, ROW, BAR = 78, 34, 32, 12
TICK = 0.5


def text(x: float, y: float, words: str, anchor: str = "start", more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{more}>{words}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def draw_panel(left: float, title: str, panel: Panel, ticks: int) -> list[str]:
    unit, height = PANEL_WIDTH / (ticks * TICK), len(panel) * ROW
    shapes = [text(left, TOP - 10, title, more=' font-weight="bold"')]
    for value in (tick * TICK for tick in range(ticks + 1)):
        shapes.append(box(left + value * unit, TOP, 1, height, "#e2e2e2"))
        shapes.append(text(left + value * unit, TOP + height + 16, f"{value:g}", "middle"))
    for row, ratios in enumerate(panel.values()):
        for series, value in enumerate(ratios):
            y = TOP + row * ROW + 4 + series * BAR
            shapes.append(box(left, y, value * unit, BAR - 1, COLOURS[series]))
            end = left + max(value, 1) * unit + 4
            shapes.append(text(end, y + BAR - 2, f"{value:.2f}", more=' font-size="10"'))
    return [*shapes, box(left + unit, TOP, 1, height, "#222")]


def draw(panels: dict[str, Panel], series: list[str]) -> str:
    names = list(next(iter(panels.values())))
    highest = max(max(ratios) for panel in panels.values() for ratios in panel.values())
    ticks = math.ceil(max(highest, 1) / TICK)
    width = LABEL_WIDTH + len(panels) * (PANEL_WIDTH + GAP)
    height = TOP + len(names) * ROW + BOTTOM

    title = "How many times as fast tenon runs (below 1, it is slower)"
    shapes = [
        box(0, 0, width, height, "#fff"),
        text(LABEL_WIDTH, 22, title, more=' font-size="15"'),
    ]
    for index, name in enumerate(series):
        x = LABEL_WIDTH + index * 180
        shapes += [box(x, 34, BAR, BAR, COLOURS[index]), text(x + BAR + 6, 44, name)]
    for row, name in enumerate(names):
        shapes.append(text(LABEL_WIDTH - 8, TOP + row * ROW + 20, name, "end"))
    for index, (name, panel) in enumerate(panels.items()):
        shapes += draw_panel(LABEL_WIDTH + index * (PANEL_WIDTH + GAP), name, panel, ticks)

    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    style = 'font-family="sans-serif" font-size="12" fill="#222"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *shapes, "</svg>\n"]
    )
