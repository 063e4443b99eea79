"""Line and scatter charts, drawn by matplotlib as SVG for the HTML report."""

import io
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clue_ft.utils.values import show_value

# The Okabe-Ito colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_GREY = "#9aa3ad"
_MOST_POINTS = 120  # of one line
_FEW_VALUES = 6  # so few are spaced evenly, and each gets its tick
_STYLE: Any = {
    "svg.fonttype": "none",  # text stays text, so the browser's fonts show Chinese
    "text.parse_math": False,  # a $ in a user's value is no formula
    "text.usetex": False,
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


class Series(NamedTuple):
    points: Sequence[tuple[Any, float]]
    colour: int  # an index into COLOURS; grey beyond them


def line_chart(x_label: str, y_label: str, series: Sequence[Series]) -> str | None:
    def draw(axes: Axes) -> None:
        for line in series:
            if points := _thinned(line.points):
                marker = "." if len(points) < 12 else ""
                axes.plot(*zip(*points, strict=True), color=_colour(line), marker=marker, linewidth=1, gid="curve")
        axes.set_xlim(left=0)

    return _as_svg(x_label, y_label, draw) if any(line.points for line in series) else None


def scatter_chart(x_label: str, y_label: str, series: Sequence[Series]) -> str:
    dots = [(x, y, _colour(one)) for one in series for x, y in one.points]
    xs, ys, colours = map(list, zip(*dots, strict=True))
    values = list({show_value(x): x for x in xs}.values())

    def draw(axes: Axes) -> None:
        if len(values) > _FEW_VALUES and all(type(value) in (int, float) for value in values):
            axes.set_xscale("log" if 0 < 5 * min(values) < max(values) else "linear")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.tick_params(which="minor", labelbottom=False)
            axes.scatter(xs, ys, c=colours, alpha=0.8)
            return
        ordered = sorted(values, key=lambda value: (0, value) if type(value) in (int, float) else (1, str(value)))
        names, room = [show_value(value) for value in ordered], max(3, 56 // len(ordered))
        axes.set_xticks(range(len(names)), [name if len(name) <= room else f"…{name[1 - room :]}" for name in names])
        axes.set_xlim(-0.5, len(names) - 0.5)
        axes.scatter([names.index(show_value(x)) for x in xs], ys, c=colours, alpha=0.8)

    return _as_svg(x_label, y_label, draw)


def _as_svg(x_label: str, y_label: str, draw: Callable[[Axes], None]) -> str:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # matplotlib's fonts only measure the text
        figure, text = Figure(figsize=(3.9, 2.4), layout="constrained"), io.StringIO()
        axes = figure.subplots()
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.grid(axis="y", color="#dfe3e8")
        draw(axes)
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]


def _colour(series: Series) -> str:
    return COLOURS[series.colour] if series.colour < len(COLOURS) else _GREY


def _thinned(points: Sequence[tuple[Any, float]]) -> list[tuple[Any, float]]:
    """The means of equal stretches, which also calms a noisy loss."""
    size = max(1, math.ceil(len(points) / _MOST_POINTS))
    parts = [points[start : start + size] for start in range(0, len(points), size)]
    return [(part[-1][0], sum(y for _, y in part) / len(part)) for part in parts]
