"""The report as one HTML file, with no script and nothing to fetch."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.resources import files

import jinja2
import numpy as np

from clue_ft import __version__
from clue_ft.data.examples import Example
from clue_ft.data.sources import MissingData
from clue_ft.errors import UserError
from clue_ft.finished import FinishedRun, Repeats, show_value, swept_values
from clue_ft.leaderboard.dev import dev_examples, slices_of
from clue_ft.studies.analysis import Confusion, Verdict, by_slice, confusion, judge, over_seeds
from clue_ft.studies.report import charts
from clue_ft.studies.report.charts import Chart, Series
from clue_ft.studies.report.formats import show_cell
from clue_ft.studies.report.gaps import Pair, describe_gap
from clue_ft.studies.report.table import Cell, Row, Study, Table, configs_table, models_table

log = logging.getLogger(__name__)

_CONFIGS_DRAWN = 6  # as many as the template has colours
_SEEDS_DRAWN = 5
_ERRORS_SHOWN = 15


@dataclass
class Section:
    """One task's part of the page."""

    task: str
    run: FinishedRun  # the best config's best
    configs: Table
    legend: list[str]
    curves: list[Chart]
    sweeps: list[Chart]
    missing: str | None = None  # why the parts below could not be made
    gap: str | None = None
    slices: dict[str, Table] = field(default_factory=dict)
    confusion: Confusion | None = None
    errors: list[Verdict] = field(default_factory=list)


def as_page(study: Study, data_dir: str | None, comparison: str | None) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string((files(__package__) / "page.html.jinja").read_text(encoding="utf-8"))
    return template.render(
        version=__version__,
        runs=len(study.runs),
        table=models_table(study),
        comparison=comparison,
        sections=[_section(study, task, data_dir) for task in study.tasks],
        show_cell=show_cell,
        plot=charts,
    )


def _section(study: Study, task: str, data_dir: str | None) -> Section:
    best = study.tasks[task][0].best
    comparable = [config for config in study.tasks[task] if config.best.dev_key == best.dev_key]
    leading = comparable[:_CONFIGS_DRAWN]
    legend = [study.label(config) for config in leading]
    section = Section(
        task, best, configs_table(study, [task]), legend, _curves(leading), list(_sweeps(study, comparable))
    )
    try:
        examples = dev_examples(best, data_dir)
    except MissingData as error:
        log.warning("The page has no error analysis for %s. %s", task, error)
        section.missing = str(error)
        return section
    if len(leading) > 1:
        pair: Pair = leading[0], leading[1]
        section.gap = describe_gap(study, pair, examples)
    section.slices = _slices(study, leading, examples)
    section.confusion = confusion(best, examples)
    wrong = (verdict for verdict in judge(best, examples) if verdict.mark < 1)
    # A number has no confidence, so the furthest off come first.
    section.errors = sorted(wrong, key=lambda v: v.mark if np.isnan(v.confidence) else -v.confidence)[:_ERRORS_SHOWN]
    return section


def _curves(configs: Sequence[Repeats]) -> list[Chart]:
    metric, losses, scores = configs[0].best.result["metric"], [], []
    for colour, config in enumerate(configs):
        for run in config.seeds[:_SEEDS_DRAWN]:
            try:
                entries, name = run.folder.log(), run.folder.path.name
            except UserError as error:
                log.warning("The page lacks a learning curve. %s", error)
                continue
            losses.append(Series([(e["step"], e["loss"]) for e in entries if e.get("loss") is not None], name, colour))
            scores.append(Series([(e["step"], e["dev"][metric]) for e in entries if "dev" in e], name, colour))
    both = charts.line_chart("update", "training loss", losses), charts.line_chart("update", f"dev {metric}", scores)
    return [chart for chart in both if chart]


def _sweeps(study: Study, configs: Sequence[Repeats]) -> Iterator[Chart]:
    """A dot for each run, in its config's colour."""
    runs = [(run, config, colour) for colour, config in enumerate(configs) for run in config.seeds][::-1]
    swept = swept_values([run for run, _, _ in runs])
    if len({config.best.checkpoint for config in configs}) > 1:
        swept = {"model": [study.models[config] for _, config, _ in runs]} | swept
    if len(configs) == 1 and len(runs) > 1:
        swept = {"seed": [run.seed for run, _, _ in runs]}
    for key, values in swept.items():
        dots = [
            Series([(value, run.score or 0)], f"{key}={show_value(value)}: {run.folder.path.name}", colour)
            for value, (run, _, colour) in zip(values, runs, strict=True)
        ]
        yield charts.scatter_chart(key, f"dev {configs[0].best.result['metric']}", dots)


def _slices(study: Study, configs: Sequence[Repeats], examples: Sequence[Example]) -> dict[str, Table]:
    parts = {name: own for place, name in enumerate(slices_of(configs[0].best)) if (own := by_slice(examples, place))}
    earned = {config: over_seeds(config, examples) for config in configs} if parts else {}
    tables = {}
    for name, own in parts.items():
        columns = {
            f"{value} ({len(rows):,})": np.bincount(rows, minlength=len(examples)) for value, rows in own.items()
        }
        rows = [
            Row([study.label(config)], {column: Cell(score(weights)) for column, weights in columns.items()})
            for config, score in earned.items()
        ]
        tables[name] = Table(["config"], list(columns), rows, ["Means over seeds. Brackets count the examples."])
    return tables
