"""Line and scatter charts, drawn by matplotlib as SVG for the HTML report, or as files for a paper."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from clue_ft.utils.files import atomic
from clue_ft.utils.values import show_value

# The Okabe-Ito colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_GREY = "#9aa3ad"
_CHINESE_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "WenQuanYi Micro Hei")
_MOST_POINTS = 120  # of one line
_FEW_VALUES = 6  # so few are spaced evenly, and each gets its tick
_STYLE: Any = {
    "svg.fonttype": "none",  # text stays text, so the browser's fonts show Chinese
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a $ in a user's value is no formula
    "text.usetex": False,
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


class Series(NamedTuple):
    points: Sequence[tuple[Any, float]]
    colour: int  # an index into COLOURS; grey beyond them


class Chart(NamedTuple):
    x_label: str
    y_label: str
    draw: Callable[[Axes], None]

    def svg(self) -> str:
        text = io.StringIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # matplotlib's fonts only measure the text
            self._figure().savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        return text.getvalue()[text.getvalue().index("<svg") :]

    def save(self, file: Path, legend: Mapping[str, int]) -> None:
        """As PDF or PNG, by the file's ending. `legend` has each name's colour."""
        with _style_for_files():
            labels = [textwrap.fill(label, 60) for label in legend]
            figure = self._figure(extra_height=0.17 * sum(label.count("\n") + 1 for label in labels))
            handles = [Line2D([], [], color=colour_of(colour), marker="o", linestyle="") for colour in legend.values()]
            if handles:
                figure.legend(handles, labels, loc="outside lower left", frameon=False)
            _save(figure, file)

    def _figure(self, extra_height: float = 0) -> Figure:
        figure = Figure(figsize=(3.9, 2.4 + extra_height), layout="constrained")
        self.fill(figure.subplots())
        return figure

    def fill(self, axes: Axes) -> None:
        axes.set(xlabel=self.x_label, ylabel=self.y_label, axisbelow=True)
        axes.grid(axis="y", color="#dfe3e8")
        self.draw(axes)


def save_panels(file: Path, panels: Sequence[Chart]) -> None:
    columns, rows = min(len(panels), 3), math.ceil(len(panels) / 3)
    with _style_for_files():
        figure = Figure(figsize=(3.2 * columns, 2.4 * rows), layout="constrained")
        for place, chart in enumerate(panels, 1):
            chart.fill(figure.add_subplot(rows, columns, place))
        _save(figure, file)


def trend_chart(x_label: str, y_label: str, values: dict[int, list[float]]) -> Chart:
    """A line through each x's mean, and a faint dot for each of its values."""

    def draw(axes: Axes) -> None:
        axes.plot(list(values), [fmean(ys) for ys in values.values()], color=COLOURS[0], marker="o", markersize=3)
        for x, ys in values.items():
            axes.scatter([x] * len(ys), ys, s=8, color=COLOURS[0], alpha=0.35)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))

    return Chart(x_label, y_label, draw)


def line_chart(x_label: str, y_label: str, series: Sequence[Series]) -> Chart | None:
    def draw(axes: Axes) -> None:
        for line in series:
            if points := _thinned(line.points):
                marker = "." if len(points) < 12 else ""
                axes.plot(
                    *zip(*points, strict=True), color=colour_of(line.colour), marker=marker, linewidth=1, gid="curve"
                )
        axes.set_xlim(left=0)

    return Chart(x_label, y_label, draw) if any(line.points for line in series) else None


def reliability_chart(bins: Sequence[tuple[float, float, float]], colour: int) -> Chart:
    """Each bin has its mean confidence, its accuracy and its share of the answers, which sizes its dot."""
    confidences, accuracies, shares = zip(*bins, strict=True)

    def draw(axes: Axes) -> None:
        axes.plot([0, 100], [0, 100], color=_GREY, linewidth=1, linestyle="--")
        axes.plot(confidences, accuracies, color=colour_of(colour), linewidth=1)
        axes.scatter(confidences, accuracies, [4 + 3 * share for share in shares], color=colour_of(colour))

    return Chart("confidence", "accuracy", draw)


def scatter_chart(x_label: str, y_label: str, series: Sequence[Series]) -> Chart:
    dots = [(x, y, colour_of(one.colour)) for one in series for x, y in one.points]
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

    return Chart(x_label, y_label, draw)


def _style_for_files() -> AbstractContextManager[None]:
    installed = {font.name for font in fontManager.ttflist}
    fonts: Any = {"font.family": ["DejaVu Sans", *(name for name in _CHINESE_FONTS if name in installed)]}
    return matplotlib.rc_context(_STYLE | fonts)


def _save(figure: Figure, file: Path) -> None:
    content = io.BytesIO()  # on a full disk, matplotlib's PDF writer would fail a second time as it closes
    figure.savefig(content, format=file.suffix[1:].lower(), dpi=300)
    with atomic(file) as scratch:
        scratch.write_bytes(content.getvalue())


def colour_of(number: int) -> str:
    return COLOURS[number] if number < len(COLOURS) else _GREY


def _thinned(points: Sequence[tuple[Any, float]]) -> list[tuple[Any, float]]:
    """The means of equal stretches, which also calms a noisy loss."""
    size = max(1, math.ceil(len(points) / _MOST_POINTS))
    parts = [points[start : start + size] for start in range(0, len(points), size)]
    return [(part[-1][0], sum(y for _, y in part) / len(part)) for part in parts]
