"""The report as one HTML file, with no script and nothing to fetch."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files

import jinja2

from clue_ft.reports.analysis.analysis import Analysis
from clue_ft.reports.analysis.output import charts_of
from clue_ft.reports.analysis.parts import parts
from clue_ft.reports.analysis.subject import Subject
from clue_ft.reports.charts import Chart, colour_of
from clue_ft.reports.figures import Figures
from clue_ft.reports.formats import differences, show_cell
from clue_ft.reports.gaps import describe_gap
from clue_ft.reports.table import Study, Table, configs_table, counted
from clue_ft.results.dev import DataAccess
from clue_ft.results.finished import DEV, FinishedRun, SeedGroup
from clue_ft.utils.errors import MissingData, some
from clue_ft.utils.values import group_by
from clue_ft.utils.version import __version__

log = logging.getLogger(__name__)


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
    analysis: Analysis | None = None
    about: str = ""  # what it is an analysis of
    charts: list[Chart] = field(default_factory=list)


def as_page(study: Study, table: Table, data_dir: str | None, comparison: str | None) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string((files(__package__) / "page.html.jinja").read_text(encoding="utf-8"))
    return template.render(
        version=__version__,
        runs=len(study.runs),
        table=table,
        differences=differences,
        comparison=comparison,
        sections=[_section(study, task, data_dir, table.baseline) for task in study.tasks],
        show_cell=show_cell,
        colour_of=colour_of,
        parts=parts,
    )


def _section(study: Study, task: str, data_dir: str | None, baseline: str | None) -> Section:
    figures = Figures(study, task)
    leading = figures.leading
    warned = group_by(
        ((text, run) for group in leading for run in group.seeds for text in run.result.warnings),
        lambda pair: pair[0],
    )
    warnings = {text: some(run.folder.path.name for _, run in pairs) for text, pairs in warned.items()}
    section = Section(task, study.tasks[task][0].best, configs_table(study, [task]), figures, warnings)
    own, other = _pair(study.tasks[task], baseline)
    try:
        subject = Subject.of(own.seeds, DEV, DataAccess(data_dir))
    except MissingData as error:
        log.warning("The page has no error analysis for %s. %s", task, error)
        section.missing = str(error)
        return section
    if len(leading) > 1 and not baseline:
        try:
            section.gap = describe_gap(study, leading[0], leading[1], data_dir)
            if len(study.tasks[task]) > 2:
                section.gap += " Nothing here corrects for picking these two by the same scores."
        except MissingData as error:
            section.gap = f"It cannot be tested. {error}"
    section.analysis = Analysis(subject, subject.beside(other.seeds) if other else None)
    section.about = f"{study.label(own)}, over {counted(len(own.seeds), 'seed')}"
    section.about += f". The baseline is {study.label(other)}" if other else ""
    section.charts = charts_of(section.analysis, figures.colours[own])
    return section


def _pair(ranked: Sequence[SeedGroup], baseline: str | None) -> tuple[SeedGroup, SeedGroup | None]:
    """The best config and the second best. Given a baseline variant, the best other config and that one."""
    comparable = [group for group in ranked if group.best.dev_key == ranked[0].best.dev_key]
    others = [group for group in comparable if baseline is None or group.best.variant != baseline] or comparable
    baselines = [group for group in comparable if baseline in (None, group.best.variant) and group is not others[0]]
    return others[0], next(iter(baselines), None)
