"""Lays out the schema's diagram: a box for each table, in rows with parents above their children."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import mean

from synthouse.pipeline.schema.graph import SchemaGraph

WIDTH, HEIGHT = 156, 44  # of a box, in pixels
ACROSS, DOWN = WIDTH + 16, HEIGHT + 34  # from one box to the next
MAX_ROW = 6
MAX_LINES = 12  # a table with more children than this says how many they are, because their lines would hide the rest


@dataclass(frozen=True)
class Diagram:
    """Tables that lines connect, or a single table."""

    boxes: dict[str, tuple[float, float]]  # each one's top left corner
    lines: list[tuple[str, bool]]  # an SVG path, and whether it leads to a main parent
    width: float
    height: float


def diagrams(graph: SchemaGraph, parents: Mapping[str, Mapping[str, bool]]) -> list[Diagram]:
    """`parents` has all references of each table, also those that close a cycle, and says which is the main one."""
    crowded = crowded_tables(graph)
    drawn = SchemaGraph({name: [each for each in own if each not in crowded] for name, own in graph.parents.items()})
    groups = sorted(drawn.groups, key=lambda group: (group[0] not in crowded, -len(group)))
    return [_diagram(_rows(drawn, group), parents, crowded) for group in groups]


def crowded_tables(graph: SchemaGraph) -> dict[str, int]:
    """Return the tables to which no lines are drawn, each with its number of children."""
    return {name: len(children) for name, children in graph.children.items() if len(children) > MAX_LINES}


def _rows(graph: SchemaGraph, group: tuple[str, ...]) -> list[list[str]]:
    depths: dict[str, int] = {}
    for name in group:
        depths[name] = max((depths[parent] + 1 for parent in graph.parents[name]), default=0)
    for name in reversed(group):  # a table moves down to its nearest child, which keeps lines short
        depths[name] = min((depths[child] - 1 for child in graph.children[name]), default=depths[name])
    levels = defaultdict(list)
    for name in sorted(group, key=depths.__getitem__):
        levels[depths[name]].append(name)
    rows = list(levels.values())
    for row in [*rows[::-1], *rows] * 2:  # each table moves towards its neighbours, so that few lines cross
        places = {name: index - (len(each) - 1) / 2 for each in rows for index, name in enumerate(each)}
        row.sort(key=lambda name: mean(places[x] for x in [*graph.parents[name], *graph.children[name]] or [name]))
    return [row[start : start + MAX_ROW] for row in rows for start in range(0, len(row), MAX_ROW)]


def _diagram(rows: list[list[str]], parents: Mapping[str, Mapping[str, bool]], crowded: Mapping[str, int]) -> Diagram:
    widest = max(map(len, rows))
    boxes: dict[str, tuple[float, float]] = {
        name: ((index + (widest - len(row)) / 2) * ACROSS, level * DOWN)
        for level, row in enumerate(rows)
        for index, name in enumerate(row)
    }
    lines = [
        (_line(boxes[parent], boxes[name]), is_main)
        for name in boxes
        for parent, is_main in parents[name].items()
        if parent in boxes and parent != name and parent not in crowded
    ]
    return Diagram(boxes, lines, (widest - 1) * ACROSS + WIDTH, (len(rows) - 1) * DOWN + HEIGHT)


def _line(one: tuple[float, float], other: tuple[float, float]) -> str:
    """Join the bottom of the upper box to the top of the lower one."""
    (x1, y1), (x2, y2) = sorted([one, other], key=lambda corner: corner[1])
    shift = max(-1, min(1, (x2 - x1) / ACROSS)) * WIDTH / 6  # lines to different sides leave at different places
    x1, x2, y1 = x1 + WIDTH / 2 + shift, x2 + WIDTH / 2 - shift, y1 + HEIGHT
    if y2 - y1 > DOWN and abs(x2 - x1) < WIDTH / 2:  # it goes round the boxes between, or it would seem to end there
        return f"M{x1:g} {y1:g}C{x1 + 0.75 * WIDTH:g} {y1 + 10:g} {x2 + 0.75 * WIDTH:g} {y2 - 10:g} {x2:g} {y2:g}"
    return f"M{x1:g} {y1:g}C{x1:g} {y1 + 22:g} {x2:g} {y2 - 22:g} {x2:g} {y2:g}"
