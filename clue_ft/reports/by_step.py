"""Scores against the step of pretraining, as a table and as a chart for each task."""

from pathlib import Path

from clue_ft.reports import charts
from clue_ft.reports.figures import score_label
from clue_ft.reports.table import Row, Table, caveat_notes, cell_of
from clue_ft.results.cross_validation import merge_folds
from clue_ft.results.finished import FinishedRun, SeedGroup, group_seeds
from clue_ft.results.ranking import ranked
from clue_ft.utils.errors import UserError
from clue_ft.utils.values import group_by


class ScoresByStep:
    """Where several configs were tried on a checkpoint, the best stands for it."""

    def __init__(self, steps: dict[FinishedRun, int]) -> None:
        self._groups: dict[str, dict[int, list[SeedGroup]]] = {}  # by task and step, best first
        scored = sorted((run for run in steps if run.score is not None), key=steps.__getitem__)
        for (task, step), runs in group_by(scored, lambda run: (run.task, steps[run])).items():
            self._groups.setdefault(task, {})[step] = ranked(group_seeds(merge_folds(runs)))
        if not self._groups:
            raise UserError("No run has a dev score, so there is nothing to plot.")

    def table(self) -> Table:
        def row(step: int) -> Row:
            found = {task: by_step[step] for task, by_step in self._groups.items() if step in by_step}
            return Row([str(step)], {task: cell_of(groups[0], groups) for task, groups in found.items()})

        steps = sorted({step for by_step in self._groups.values() for step in by_step})
        shown = [groups[0] for by_step in self._groups.values() for groups in by_step.values()]
        notes = ["Dev scores, as mean ± sd over (n) seeds.", *caveat_notes(shown)]
        return Table(["step"], list(self._groups), list(map(row, steps)), notes)

    def plot(self, file: Path) -> None:
        panels = []
        for task, by_step in self._groups.items():
            scores = {step: [run.score or 0 for run in groups[0].seeds] for step, groups in by_step.items()}
            most_leaked = max((groups[0].best for groups in by_step.values()), key=lambda run: run.leak)
            panels.append(charts.trend_chart("pretraining step", f"{task}: {score_label(most_leaked)}", scores))
        charts.save_panels(file, panels)
