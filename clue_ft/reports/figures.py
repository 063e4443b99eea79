"""A task's figures: learning curves, and the score against each swept key."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from clue_ft.reports import charts
from clue_ft.reports.charts import Chart, Series
from clue_ft.reports.table import Study
from clue_ft.results.finished import FinishedRun, SeedGroup, swept_values
from clue_ft.results.naming import safe_name
from clue_ft.results.outputs import is_figure, record_output
from clue_ft.results.protection import check_output
from clue_ft.utils.errors import UserError

_SEEDS_DRAWN = 5

Points = list[tuple[int, float]]

log = logging.getLogger(__name__)


class Figures:
    """Of the configs on the best one's dev set. The leading ones have a colour each."""

    def __init__(self, study: Study, task: str) -> None:
        ranked = study.tasks[task]
        comparable = [group for group in ranked if group.best.dev_key == ranked[0].best.dev_key]
        self.leading = comparable[: len(charts.COLOURS)]
        variants = {group.best.variant or "": None for group in self.leading}
        are_enough = len(variants) == len(self.leading) and all(variants)
        self.legend = list(variants) if are_enough else [study.label(group) for group in self.leading]
        self.curves = _curves(self.leading)
        self.sweeps = list(_sweeps(study, comparable))


def save_figures(study: Study, folder: Path, kind: str) -> Iterator[Path]:
    for task in study.tasks:
        figures = Figures(study, task)
        for chart in (*figures.curves, *figures.sweeps):
            file = folder / safe_name(f"{task}-{chart.y_label}-by-{chart.x_label}.{kind}")
            check_output(file, study.runs, replaces=[is_figure])
            chart.save(file, figures.legend)
            record_output(file, "figure")
            yield file


def score_label(run: FinishedRun) -> str:
    """For an axis."""
    return f"dev {run.result.metric}" + (", leaked" if run.leak else "")


def _curves(groups: Sequence[SeedGroup]) -> list[Chart]:
    losses, scores = [], []
    for colour, group in enumerate(groups):
        for run in [part for seed in group.seeds for part in seed.parts][:_SEEDS_DRAWN]:
            try:
                loss, score = _logged(run)
            except UserError as error:
                log.warning("A learning curve is missing. %s", error)
                continue
            losses.append(Series(loss, colour))
            scores.append(Series(score, colour))
    both = (
        charts.line_chart("update", "training loss", losses),
        charts.line_chart("update", score_label(groups[0].best), scores),
    )
    return [chart for chart in both if chart]


def _logged(run: FinishedRun) -> tuple[Points, Points]:
    """The training loss and the dev score, by update."""
    entries = run.folder.log()
    metric = run.result.metric
    try:
        own = [entry for entry in entries if entry.get("task", run.task) == run.task]
        losses = [(int(entry["step"]), float(entry["loss"])) for entry in own if entry.get("loss") is not None]
        return losses, [(int(entry["step"]), float(entry["dev"][metric])) for entry in entries if "dev" in entry]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{run.folder.metrics_file} is not a run's log.") from error


def _sweeps(study: Study, groups: Sequence[SeedGroup]) -> Iterator[Chart]:
    """A dot for each run, in its config's colour."""
    runs = [(run, group, colour) for colour, group in enumerate(groups) for run in group.seeds][::-1]
    swept = swept_values([run for run, _, _ in runs])
    if len({group.best.model_fingerprint for group in groups}) > 1:
        swept = {"model": [study.models[group] for _, group, _ in runs]} | swept
    if len(groups) == 1 and len(runs) > 1:
        swept = {"seed": [run.seed for run, _, _ in runs]}
    for key, values in swept.items():
        dots = [Series([(value, run.score or 0)], colour) for value, (run, _, colour) in zip(values, runs, strict=True)]
        yield charts.scatter_chart(key, score_label(groups[0].best), dots)
