"""The report as one HTML file, with no script and nothing to fetch."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.resources import files

import jinja2
import numpy as np

from clue_ft.data.examples import Example
from clue_ft.reports import charts
from clue_ft.reports.analysis import Confusion, ExampleResult, by_slice, confusion, error_analysis, over_seeds
from clue_ft.reports.charts import Series
from clue_ft.reports.comparison import Pair, describe_difference
from clue_ft.reports.formats import show_cell
from clue_ft.reports.table import Cell, Row, Study, Table, configs_table, models_table
from clue_ft.results.dev import dev_examples, slices_of
from clue_ft.results.finished import FinishedRun, SeedGroup, swept_values
from clue_ft.utils.errors import MissingData, UserError
from clue_ft.utils.version import __version__

log = logging.getLogger(__name__)

_CONFIGS_DRAWN = len(charts.COLOURS)
_SEEDS_DRAWN = 5
_ERRORS_SHOWN = 15


@dataclass
class Section:
    """One task's part of the page."""

    task: str
    run: FinishedRun  # the best config's best
    configs: Table
    legend: list[str]
    curves: list[str]  # SVG
    sweeps: list[str]
    missing: str | None = None  # why the parts below could not be made
    gap: str | None = None
    slices: dict[str, Table] = field(default_factory=dict)
    confusion: Confusion | None = None
    errors: list[ExampleResult] = field(default_factory=list)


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
        colours=charts.COLOURS,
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
        section.gap = describe_difference(study, pair, examples)
    section.slices = _slices(study, leading, examples)
    section.confusion = confusion(best, examples)
    wrong = (result for result in error_analysis(best, examples) if result.mark < 1)
    # A number has no confidence, so the furthest off come first.
    section.errors = sorted(wrong, key=lambda v: v.mark if np.isnan(v.confidence) else -v.confidence)[:_ERRORS_SHOWN]
    return section


def _curves(configs: Sequence[SeedGroup]) -> list[str]:
    metric, losses, scores = configs[0].best.result["metric"], [], []
    for colour, config in enumerate(configs):
        for run in config.seeds[:_SEEDS_DRAWN]:
            try:
                entries = run.folder.log()
            except UserError as error:
                log.warning("The page lacks a learning curve. %s", error)
                continue
            losses.append(Series([(e["step"], e["loss"]) for e in entries if e.get("loss") is not None], colour))
            scores.append(Series([(e["step"], e["dev"][metric]) for e in entries if "dev" in e], colour))
    both = charts.line_chart("update", "training loss", losses), charts.line_chart("update", f"dev {metric}", scores)
    return [chart for chart in both if chart]


def _sweeps(study: Study, configs: Sequence[SeedGroup]) -> Iterator[str]:
    """A dot for each run, in its config's colour."""
    runs = [(run, config, colour) for colour, config in enumerate(configs) for run in config.seeds][::-1]
    swept = swept_values([run for run, _, _ in runs])
    if len({config.best.checkpoint for config in configs}) > 1:
        swept = {"model": [study.models[config] for _, config, _ in runs]} | swept
    if len(configs) == 1 and len(runs) > 1:
        swept = {"seed": [run.seed for run, _, _ in runs]}
    for key, values in swept.items():
        dots = [Series([(value, run.score or 0)], colour) for value, (run, _, colour) in zip(values, runs, strict=True)]
        yield charts.scatter_chart(key, f"dev {configs[0].best.result['metric']}", dots)


def _slices(study: Study, configs: Sequence[SeedGroup], examples: Sequence[Example]) -> dict[str, Table]:
    parts = {
        name: values for index, name in enumerate(slices_of(configs[0].best)) if (values := by_slice(examples, index))
    }
    metrics = {config: over_seeds(config, examples) for config in configs} if parts else {}
    tables, note = {}, f"Mean {configs[0].best.stored_metric[0]} over seeds. Brackets count the examples."
    for name, values in parts.items():
        columns = {
            f"{value} ({len(rows):,})": np.bincount(rows, minlength=len(examples)) for value, rows in values.items()
        }
        rows = [
            Row([study.label(config)], {column: Cell(score(weights)) for column, weights in columns.items()})
            for config, score in metrics.items()
        ]
        tables[name] = Table(["config"], list(columns), rows, [note])
    return tables
