"""The report as one HTML file, with no script and nothing to fetch."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files

import jinja2
import numpy as np

from clue_ft.data.examples import Example
from clue_ft.reports import charts
from clue_ft.reports.analysis import Confusion, ExampleResult, by_slice, confusion, error_analysis, over_seeds
from clue_ft.reports.figures import Figures
from clue_ft.reports.formats import differences, show_cell
from clue_ft.reports.gaps import describe_gap
from clue_ft.reports.table import Cell, Row, Study, Table, configs_table
from clue_ft.results.dev import dev_examples, label_names, slices_of
from clue_ft.results.finished import FinishedRun, SeedGroup
from clue_ft.utils.errors import MissingData, some
from clue_ft.utils.values import group_by
from clue_ft.utils.version import __version__

log = logging.getLogger(__name__)

_ERRORS_SHOWN = 15


@dataclass
class Section:
    """One task's part of the page."""

    task: str
    run: FinishedRun  # the best config's best
    table: Table  # of all its configs
    figures: Figures
    warnings: dict[str, str]  # and the runs that each is about
    missing: str | None = None  # why the parts below could not be made
    gap: str | None = None
    slices: dict[str, Table] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)  # of the labels
    confusion: Confusion | None = None
    errors: list[ExampleResult] = field(default_factory=list)


def as_page(study: Study, table: Table, data_dir: str | None, comparison: str | None) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string((files(__package__) / "page.html.jinja").read_text(encoding="utf-8"))
    return template.render(
        version=__version__,
        runs=len(study.runs),
        table=table,
        differences=differences,
        comparison=comparison,
        sections=[_section(study, task, data_dir, has_tests=bool(table.baseline)) for task in study.tasks],
        show_cell=show_cell,
        colours=charts.COLOURS,
    )


def _section(study: Study, task: str, data_dir: str | None, has_tests: bool) -> Section:
    best = study.tasks[task][0].best
    figures = Figures(study, task)
    leading = figures.leading
    warned = group_by(
        ((text, run) for group in leading for run in group.seeds for text in run.result.warnings),
        lambda pair: pair[0],
    )
    warnings = {text: some(run.folder.path.name for _, run in pairs) for text, pairs in warned.items()}
    section = Section(task, best, configs_table(study, [task]), figures, warnings)
    try:
        examples = dev_examples(best, data_dir)
    except MissingData as error:
        log.warning("The page has no error analysis for %s. %s", task, error)
        section.missing = str(error)
        return section
    if len(leading) > 1 and not has_tests:
        try:
            section.gap = describe_gap(study, leading[0], leading[1], data_dir)
            if len(study.tasks[task]) > 2:
                section.gap += " Nothing here corrects for picking these two by the same scores."
        except MissingData as error:
            section.gap = f"It cannot be tested. {error}"
    section.slices = _slices(study, leading, examples)
    section.names = label_names(best, data_dir)
    section.confusion = confusion(best, examples)
    wrong = (result for result in error_analysis(best, examples) if result.mark < 1)
    # A number has no confidence, so the furthest off come first.
    section.errors = sorted(wrong, key=lambda v: v.mark if np.isnan(v.confidence) else -v.confidence)[:_ERRORS_SHOWN]
    return section


def _slices(study: Study, groups: Sequence[SeedGroup], examples: Sequence[Example]) -> dict[str, Table]:
    parts = {
        name: values for index, name in enumerate(slices_of(groups[0].best)) if (values := by_slice(examples, index))
    }
    metrics = {group: over_seeds(group, examples) for group in groups} if parts else {}
    tables = {}
    note = f"Mean {groups[0].best.stored_metric[0]} over seeds. Brackets count the examples."
    leaked = bool(groups[0].best.leak)
    for name, values in parts.items():
        columns = {
            f"{value} ({len(rows):,})": np.bincount(rows, minlength=len(examples)) for value, rows in values.items()
        }
        rows = [
            Row(
                [study.label(group)],
                {column: Cell(score(weights), leaked=leaked) for column, weights in columns.items()},
            )
            for group, score in metrics.items()
        ]
        tables[name] = Table(["config"], list(columns), rows, [note])
    return tables
