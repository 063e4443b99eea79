"""A task's figures: learning curves, and the score against each swept key."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any

from clue_ft.reports import charts
from clue_ft.reports.charts import Chart, Series
from clue_ft.reports.table import Study
from clue_ft.results.finished import FinishedRun, SeedGroup, swept_values
from clue_ft.results.naming import safe_name
from clue_ft.results.outputs import is_figure, record_output
from clue_ft.results.protection import check_output
from clue_ft.utils.errors import UserError

_SEEDS_DRAWN = 5
_GREY = len(charts.COLOURS)

Points = list[tuple[int, float]]

log = logging.getLogger(__name__)


class Figures:
    """Of the configs on the best one's dev set. The leading ones have a colour each, the same in every task."""

    def __init__(self, study: Study, task: str) -> None:
        comparable = _comparable(study, task)
        self.leading = comparable[: len(charts.COLOURS)]
        self.colours = _palette(study)
        variants = {group.best.variant or "": None for group in self.leading}
        are_enough = len(variants) == len(self.leading) and all(variants)
        names = list(variants) if are_enough else [study.label(group) for group in self.leading]
        self.legend = {name: self.colours[group] for name, group in zip(names, self.leading, strict=True)}
        self.curves = _curves(self.leading, self.colours)
        self.sweeps = list(_sweeps(study, comparable, self.colours))


def _comparable(study: Study, task: str) -> list[SeedGroup]:
    ranked = study.tasks[task]
    return [group for group in ranked if group.best.dev_key == ranked[0].best.dev_key]


def _palette(study: Study) -> dict[SeedGroup, int]:
    """A variant's best config goes by the variant and the model, and any other by its settings too.

    Where there are too few colours, names share one only if they never meet in a task.
    """
    by_task: list[dict[Hashable, SeedGroup]] = []
    for task in study.tasks:
        named: dict[Hashable, SeedGroup] = {}
        for group in _comparable(study, task)[: len(charts.COLOURS)]:
            name = group.best.variant, study.models[group]
            named[name if group.best.variant and name not in named else (name, study.settings[group])] = group
        by_task.append(named)
    colours: dict[Hashable, int] = {}
    for key in dict.fromkeys(key for named in by_task for key in named):
        taken = {colours.get(other) for named in by_task if key in named for other in named}
        free = [colour for colour in range(len(charts.COLOURS)) if colour not in taken]
        colours[key] = min(free, key=list(colours.values()).count, default=_GREY)
    return defaultdict(lambda: _GREY, {group: colours[key] for named in by_task for key, group in named.items()})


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


def _curves(groups: Sequence[SeedGroup], colours: dict[SeedGroup, int]) -> list[Chart]:
    losses, scores = [], []
    for group in groups:
        colour = colours[group]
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


def _sweeps(study: Study, groups: Sequence[SeedGroup], colours: dict[SeedGroup, int]) -> Iterator[Chart]:
    """A dot for each run, in its config's colour."""
    runs = [(run, group, colours[group]) for group in groups for run in group.seeds][::-1]
    swept = swept_values([run for run, _, _ in runs])
    if len({group.best.model_fingerprint for group in groups}) > 1:
        swept = {"model": [study.models[group] for _, group, _ in runs]} | swept
    if len(groups) == 1 and len(runs) > 1:
        swept = {"seed": [run.seed for run, _, _ in runs]}
    for key, values in _distinct(swept).items():
        dots = [Series([(value, run.score or 0)], colour) for value, (run, _, colour) in zip(values, runs, strict=True)]
        yield charts.scatter_chart(key, score_label(groups[0].best), dots)


def _distinct(swept: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Without the keys whose plot would repeat another's: they follow from the variant, or part the runs alike."""

    def follows(key: str, other: str) -> bool:
        pairs = set(zip(map(str, swept[key]), map(str, swept[other]), strict=True))
        return len(pairs) == len(set(map(str, swept[other])))

    kept: list[str] = []
    for key in sorted(swept, key=lambda key: key != "variant"):
        if not any(follows(key, other) and (other == "variant" or follows(other, key)) for other in kept):
            kept.append(key)
    return {key: swept[key] for key in kept}
