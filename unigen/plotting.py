"""A picture of quality against latency. Matplotlib is imported only to draw one."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from unigen.metrics.base import Scores
from unigen.storage import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FONT_SIZE = 9
GAP = 6  # pixels between a point and its label, and between the rings of places that a label tries
RINGS = 60
DIRECTIONS = (0, 180, 90, 270, 45, 315, 135, 225, 20, 340, 160, 200, 70, 290, 110, 250)  # degrees, best first


class Point(NamedTuple):
    label: str
    milliseconds: float
    quality: float
    colour: str


def plot(
    results: Mapping[str, Scores],
    metric: str,
    path: Path,
    *,
    lower_is_better: bool = False,
    groups: Mapping[str, str] | None = None,
) -> None:
    """Write `draw`'s figure, in the format that the suffix names."""
    figure = draw(results, metric, lower_is_better=lower_is_better, groups=groups)
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix.removeprefix("."), dpi=150)


def draw(
    results: Mapping[str, Scores],
    metric: str,
    *,
    lower_is_better: bool = False,
    groups: Mapping[str, str] | None = None,
) -> Figure:
    """Two panels from `measure`'s results: one input at a time, and batched. Each point has its name beside
    it, and names that `groups` maps to the same value share a colour."""
    from matplotlib.figure import Figure

    groups = groups or {name: name for name in results}
    colours = {group: f"C{number}" for number, group in enumerate(dict.fromkeys(groups.values()))}
    alone: dict[tuple[str, float], Point] = {}
    batched = []
    for name, row in results.items():
        point = Point(name, float(row["p50_ms"]), float(row[metric]), colours[groups[name]])
        batched.append(point._replace(milliseconds=1000 / float(row["inputs_per_second"])))
        key = groups[name], point.milliseconds
        if key in alone:  # batch sizes of one system: the words that their names share say which
            words = [word for word in alone[key].label.split() if word in name.split()]
            point = point._replace(label=" ".join(words))
        alone[key] = point

    scale = max(1.0, math.sqrt(len(results) / 20))  # the same area for each label
    figure = Figure(figsize=(8.5 * scale, 10 * scale), layout="constrained")
    panels = {
        "One input at a time: median latency (ms)": list(alone.values()),
        "Batched: time for each input (ms)": batched,
    }
    for axes, (title, points) in zip(figure.subplots(2), panels.items(), strict=True):
        _scatter(axes, points, lower_is_better)
        axes.set(xlabel=title, ylabel=f"{metric} ({'lower' if lower_is_better else 'higher'} is better)")
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # labels are placed in pixels, so the axes must now stay put
    for axes, points in zip(figure.axes, panels.values(), strict=True):
        _label(axes, points)
    return figure


def _scatter(axes: Axes, points: Sequence[Point], lower_is_better: bool) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    _, times, qualities, colours = zip(*points, strict=True)
    sign = -1 if lower_is_better else 1
    front: list[Point] = []
    for point in sorted(points, key=lambda point: (point.milliseconds, -sign * point.quality)):
        if not front or sign * point.quality > sign * front[-1].quality:
            front.append(point)
    _, front_times, front_qualities, _ = zip(*front, strict=True)
    axes.step(front_times, front_qualities, where="post", color="0.8", linestyle="--", zorder=1)
    axes.scatter(times, qualities, c=colours, s=28, zorder=3)
    axes.set_xscale("log")
    axes.set_xlim(min(times) / 1.7, max(times) * 1.7)  # room for labels, and always two ticks
    axes.margins(y=0.12)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(color="0.93")
    axes.set_axisbelow(True)


def _label(axes: Axes, points: Sequence[Point]) -> None:
    """Put each name at the nearest place that covers no point and no other name; a far one gets a line."""
    from matplotlib.transforms import Bbox

    spots = axes.transData.transform([(point.milliseconds, point.quality) for point in points])
    taken = [Bbox.from_bounds(x - GAP + 1, y - GAP + 1, 2 * GAP - 2, 2 * GAP - 2) for x, y in spots]
    to_data = axes.transData.inverted()

    def clashes(box: Bbox) -> float:
        inside = axes.bbox.contains(box.x0, box.y0) and axes.bbox.contains(box.x1, box.y1)
        return box.count_overlaps(taken) if inside else math.inf

    for point, (x, y) in zip(points, spots, strict=True):
        text = axes.text(
            0, 0, point.label, size=FONT_SIZE, color=point.colour, ha="center", va="center", parse_math=False
        )
        text.set_bbox({"facecolor": "white", "edgecolor": "none", "pad": 0})  # hides the lines behind it
        text.set_position((point.milliseconds, point.quality))
        width, height = text.get_window_extent().padded(1).size
        places = [Bbox.from_bounds(*corner, width, height) for corner in _corners(x, y, width, height)]
        box = next((box for box in places if not clashes(box)), None) or min(places, key=clashes)
        taken.append(box)
        text.set_position(tuple(to_data.transform(box.get_points().mean(axis=0))))
        edge = min(max(x, box.x0), box.x1), min(max(y, box.y0), box.y1)
        if math.dist(edge, (x, y)) > 1.5 * GAP:
            line: Any = to_data.transform([(x, y), edge]).T
            axes.plot(*line, color=point.colour, linewidth=0.6, alpha=0.6, scalex=False, scaley=False)


def _corners(x: float, y: float, width: float, height: float) -> Iterator[tuple[float, float]]:
    """Lower left corners for a box beside the point, from near to far."""
    for ring in range(1, RINGS):
        for angle in map(math.radians, DIRECTIONS):
            across, up = math.cos(angle), math.sin(angle)
            reach = max(abs(across), abs(up))  # slides the box until its edge faces the point
            yield (
                x + ring * GAP * across + width / 2 * (across / reach - 1),
                y + ring * GAP * up + height / 2 * (up / reach - 1),
            )
