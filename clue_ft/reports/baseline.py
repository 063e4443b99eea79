"""A study's table: each variant against a baseline, over tasks and seeds, with what is significant."""

import math
import re
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from clue_ft.reports import significance
from clue_ft.reports.gaps import ONE_SEED, Runs, are_comparable, effect_between
from clue_ft.reports.significance import LEVEL, Effect
from clue_ft.reports.table import (
    Cell,
    Gap,
    Row,
    Study,
    Table,
    by_model,
    cell_of,
    counted,
    mean_of,
    notes_on,
    public_cell,
    shots_of,
)
from clue_ft.results.finished import DEV, PUBLIC, SeedGroup, differing_settings
from clue_ft.results.ranking import can_compare, ranked
from clue_ft.results.resampled import Resampler
from clue_ft.utils.errors import MissingData, UserError, some, unknown
from clue_ft.utils.values import group_by, show_value

MEAN = "mean"


class RowName(NamedTuple):
    variant: str
    model: str


class Column(NamedTuple):
    task: str
    split: str

    @property
    def heading(self) -> str:
        return self.task if self.split == DEV else f"{self.task}_{self.split}"


Groups = dict[str, list[SeedGroup]]  # by task, best first


def baseline_table(study: Study, baseline: str, data_dir: str | None) -> Table:
    """Dev chooses each row's config. A labelled test set gets columns of its own, for the same configs."""
    rows = _rows(study)
    if {run.score for run in study.runs if run.variant == baseline} == {None}:
        raise UserError(
            f"The runs of {baseline!r} have no dev score, as after data.train_on_dev. Name another baseline."
        )
    grid = _Grid(rows, _baselines(rows, baseline))
    for split in (DEV, PUBLIC):
        for task in study.tasks:
            grid.add_task(Column(task, split), Resampler(data_dir, split))  # one at a time, since samples may be large
        if len(study.tasks) > 1 and MEAN not in study.tasks:
            grid.add_mean([Column(task, split) for task in study.tasks])
    tests = grid.test()

    body = [Row(list(name), {column.heading: cell for column, cell in own.items()}) for name, own in grid.cells.items()]
    table = Table(["variant", "model"], [column.heading for column in grid.columns], body, baseline=baseline)
    groups = [group for own in grid.shown.values() for group in own.values()]
    table.notes = [_caption(baseline, groups, tests), *grid.notes(), *notes_on(study, table, groups)]
    return table


class _Grid:
    """The table's cells, filled a column at a time, and then tested all together."""

    def __init__(self, rows: dict[RowName, Groups], baselines: dict[RowName, RowName]) -> None:
        names = sorted(rows, key=lambda name: (name.model, name != baselines[name], name.variant))
        self.shown = {name: _choose(rows[name], rows[baselines[name]]) for name in names}
        self.cells: dict[RowName, dict[Column, Cell]] = {name: {} for name in names}
        self.columns: list[Column] = []
        self._rows = rows
        self._baselines = {name: baselines[name] for name in names if name != baselines[name]}
        self._effects: dict[tuple[RowName, Column], Effect] = {}
        self._doubts: list[str] = []

    def add_task(self, column: Column, resample: Resampler) -> None:
        task, split = column
        groups = {name: own[task] for name, own in self.shown.items() if self._runs(name, column)}
        if not groups:
            return
        self.columns.append(column)
        for name, group in groups.items():
            make_cell = cell_of if split == DEV else public_cell
            if cell := make_cell(group, self._rows[name][task]):
                self.cells[name][column] = cell
        self._set_apart(column, groups)
        for name, baseline in self._baselines.items():
            if name in groups:
                self._compare(name, baseline, column, resample)

    def add_mean(self, parts: Sequence[Column]) -> None:
        """For the rows that have all the parts."""
        column = Column(MEAN, parts[0].split)
        complete = [name for name, own in self.cells.items() if own.keys() >= set(parts)]
        if complete:
            self.columns.append(column)
        for name in complete:
            cells = [self.cells[name][part] for part in parts]
            self.cells[name][column] = mean = _mean_cell([self._runs(name, part) for part in parts], cells, column)
            if len(gaps := [cell.gap.delta for cell in cells if cell.gap]) == len(parts):
                mean.gap = Gap(fmean(gaps))
            if all((name, part) in self._effects for part in parts):
                self._effects[name, column] = significance.mean_effect([self._effects[name, part] for part in parts])

    def test(self) -> int:
        """Gives the gaps their intervals and p-values, and returns the number of tests."""
        tests = {key: significance.test(effect) for key, effect in self._effects.items()}
        corrected = significance.holm([test.p * self._chances(*key) for key, test in tests.items()])
        for (name, column), p in zip(tests, corrected, strict=True):
            self.cells[name][column].gap = Gap(self._effects[name, column].delta, *tests[name, column], p)
        return len(tests)

    def notes(self) -> list[str]:
        notes = []
        tested = [run for own in self.shown.values() for group in own.values() for run in group.scored_on(PUBLIC)]
        if tested:
            role = "overlaps dev" if any(run.public_in_dev for run in tested) else "chose nothing"
            notes.append(f"A _{PUBLIC} column scores the same configs on the labelled test set, which {role}.")
        if reversals := [f"{name.variant} on {task}" for name in self.cells for task in self._reversed(name)]:
            notes.append(f"The test set reverses dev's verdict for {some(dict.fromkeys(reversals), 20)}.")
        return notes + list(dict.fromkeys(self._doubts))

    def _runs(self, name: RowName, column: Column) -> Runs:
        group = self.shown[name].get(column.task)
        return group.scored_on(column.split) if group else []

    def _set_apart(self, column: Column, groups: dict[RowName, SeedGroup]) -> None:
        """Marks the cells that cannot compete with the column's most trustworthy."""
        order = ranked(groups.values())
        if column.split == DEV:
            for name, group in groups.items():
                self.cells[name][column].apart = not can_compare(group, order[0])
            return
        cleanest = min((group.scored_on(PUBLIC) for group in order), key=lambda runs: runs[0].leak_on(PUBLIC))
        for name in groups:
            self.cells[name][column].apart = not are_comparable(self._runs(name, column), cleanest, PUBLIC)

    def _compare(self, name: RowName, baseline: RowName, column: Column, resample: Resampler) -> None:
        own = self._runs(name, column)
        theirs = self._runs(baseline, column)
        if not are_comparable(own, theirs, column.split):
            self._doubts.append(
                f"On {column.heading}, {name.variant} has no baseline whose score it can be compared with."
            )
            return
        cell = self.cells[name][column]
        cell.gap = Gap(cell.mean - self.cells[baseline][column].mean)
        seeds = min(len(own), len(theirs))
        if seeds == 1:
            self._doubts.append(ONE_SEED)
            return
        if seeds == 2:
            self._doubts.append("Two seeds hardly show how seeds vary, so their intervals are wide. Use at least 3.")
        try:
            self._effects[name, column] = effect_between(own, theirs, resample)
        except MissingData as error:
            self._doubts.append(f"{column.heading} has no p-value. {error}")

    def _chances(self, name: RowName, column: Column) -> int:
        """How many configs the side that leads could choose from, by the same scores. Bonferroni's factor."""
        leader = name if self._effects[name, column].delta > 0 else self._baselines[name]
        tried = {part.task: cell.tried for part, cell in self.cells[leader].items() if part.split == column.split}
        return tried[column.task] if column.task in self.shown[leader] else math.prod(tried.values())

    def _reversed(self, name: RowName) -> list[str]:
        gaps = {column: cell.gap.delta for column, cell in self.cells[name].items() if cell.gap}
        return [
            task
            for task, split in gaps
            if split == PUBLIC and gaps[Column(task, split)] * gaps.get(Column(task, DEV), 0) < 0
        ]


def _rows(study: Study) -> dict[RowName, Groups]:
    rows: dict[RowName, list[SeedGroup]] = {}
    for (model, variant), all_groups in by_model(study, shots_apart=False).items():
        for shots, groups in (kinds := group_by(all_groups, shots_of)).items():
            for group, overrides in zip(groups, differing_settings(groups), strict=True):
                name = _row_name(variant, shots, overrides, has_other_shots=len(kinds) > 1)
                rows.setdefault(RowName(name, model), []).append(group)
    return {name: group_by(groups, lambda group: group.task) for name, groups in rows.items()}


def _row_name(variant: str, shots: str | None, overrides: str, has_other_shots: bool) -> str:
    """A config without a variant is named by its shots, and by the keys that tell it from the model's other such."""
    if has_other_shots:
        parts = [variant, shots or "trained"] if variant else [shots or "trained", overrides]
    else:
        parts = [variant] if variant else [shots or "", overrides]
    return " ".join(filter(None, parts)) or "default"


def _baselines(rows: dict[RowName, Groups], asked: str) -> dict[RowName, RowName]:
    """For each row, the baseline on its own model. A lone baseline serves every model."""
    found = (
        [name for name in rows if name.variant == asked]
        or [name for name in rows if name.model == asked]
        or [name for name in rows if asked and _as_shown(asked) <= set(name.variant.split())]
    )
    if not found:
        raise unknown("variant", asked, {part for name in rows for part in name})
    if len(by_models := {name.model: name for name in found}) < len(found):
        raise UserError(f"The baseline {asked!r} fits {some((repr(name.variant) for name in found), 6)}. Name one.")
    if len(rows) == len(found):
        raise UserError(f"All the runs are of the baseline, {asked!r}. Give the others another `variant`.")
    lacking = {name.model for name in rows} - by_models.keys()
    if lacking and len(found) > 1:
        raise UserError(f"The baseline {asked!r} has no run of {some(sorted(lacking))}. Run it, or leave those out.")
    return {name: by_models.get(name.model, found[0]) for name in rows}


def _as_shown(overrides: str) -> set[str]:
    """`train.lr=3e-5` is shown as `train.lr=3e-05`."""
    number = r"(?<==)-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
    return {re.sub(number, lambda match: show_value(float(match[0])), one) for one in overrides.split()}


def _dev_sets(group: SeedGroup) -> set[str]:
    return {run.dev_key for run in group.seeds}  # each of FewCLUE's splits has its own


def _choose(own: Groups, baseline: Groups) -> dict[str, SeedGroup]:
    """Each task's best config, among those that can be compared with the baseline if there are any."""
    wanted = {task: _dev_sets(groups[0]) for task, groups in baseline.items()}
    return {task: max(groups, key=lambda group: _dev_sets(group) == wanted.get(task)) for task, groups in own.items()}


def _mean_cell(by_task: Sequence[Runs], cells: Sequence[Cell], column: Column) -> Cell:
    """It has a spread only if every task has the same seeds."""
    mean = mean_of(cells)
    first, *others = scores = [{run.draw: run.score_on(column.split) or 0.0 for run in runs} for runs in by_task]
    if all(other.keys() == first.keys() for other in others):
        means = [fmean(of_task[draw] for of_task in scores) for draw in first]
        mean.seeds = len(means)
        mean.sd = stdev(means) if len(means) > 1 else None
    return mean


def _caption(baseline: str, groups: Sequence[SeedGroup], tests: int) -> str:
    fewest = min(len(group.seeds) for group in groups)
    most = max(len(group.seeds) for group in groups)
    seeds = counted(most, "seed") if fewest == most else f"{fewest} to {most} seeds"
    text = f"Dev scores, as mean ± sd over {seeds}, and their differences from {baseline}."
    if not tests:
        return text
    return (
        f"{text} The {1 - LEVEL:.0%} intervals and two-sided p-values cover both seeds and examples, by the "
        "Multi-Bootstrap (Sellam et al., 2022) with corrections for few of either. "
        f"The p-values, but not the intervals, are corrected by Holm's method for {counted(tests, 'test')}, "
        "and for any choice of the best of N configs."
    )
