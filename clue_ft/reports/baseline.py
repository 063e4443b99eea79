"""A study's table: each variant against a baseline, over tasks and seeds, with what is significant."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from clue_ft.reports import significance
from clue_ft.reports.significance import LEVEL, Arm, Effect
from clue_ft.reports.table import Cell, Gap, Row, Study, Table, by_model, cell_of, notes_on, shots_of
from clue_ft.results.finished import SeedGroup, differing_settings
from clue_ft.results.ranking import can_compare, ranked
from clue_ft.results.resampled import Resampler
from clue_ft.utils.errors import MissingData, UserError, some, unknown
from clue_ft.utils.values import group_by, show_value

MEAN = "mean"
_ENOUGH_SEEDS = 3


class RowName(NamedTuple):
    variant: str
    model: str


Configs = dict[str, list[SeedGroup]]  # by task, best first


def baseline_table(study: Study, baseline: str, data_dir: str | None) -> Table:
    rows = _rows(study)
    if {run.score for run in study.runs if run.variant == baseline} == {None}:
        raise UserError(
            f"The runs of {baseline!r} have no dev score, as after data.train_on_dev. Name another baseline."
        )
    baselines = _baselines(rows, baseline)
    names = sorted(rows, key=lambda name: (name.model, name != baselines[name], name.variant))
    shown = {name: _choose(rows[name], rows[baselines[name]]) for name in names}
    cells = {name: {task: cell_of(config, rows[name][task]) for task, config in shown[name].items()} for name in names}
    columns, doubts = list(study.tasks), dict[str, None]()
    compared = {name: (shown[name], shown[baselines[name]]) for name in names if name != baselines[name]}
    effects = {name: dict[str, Effect]() for name in compared}
    for task in study.tasks:
        column = {name: shown[name][task] for name in names if task in shown[name]}
        best = ranked(column.values())[0]
        for name, config in column.items():
            cells[name][task].apart = not can_compare(config, best)
        resample = Resampler(data_dir)  # one task's at a time, since its samples may be large
        for name, (own, theirs) in compared.items():
            if task not in own:
                continue
            if task not in theirs or _dev_sets(own[task]) != _dev_sets(theirs[task]):
                doubts[f"On {task}, {name.variant} has no baseline whose score it can be compared with."] = None
                continue
            cells[name][task].gap = Gap(cells[name][task].mean - cells[baselines[name]][task].mean)
            try:
                if found := _effect(own[task], theirs[task], resample):
                    effects[name][task] = found
            except MissingData as error:
                doubts[f"{task} has no p-value. {error}"] = None

    if len(columns) > 1 and MEAN not in columns:
        complete = [name for name in names if len(shown[name]) == len(columns)]
        for name in complete:
            cells[name][MEAN] = _mean_cell(list(shown[name].values()), list(cells[name].values()))
        for name in filter(compared.__contains__, complete):
            if all(cells[name][task].gap for task in columns):
                cells[name][MEAN].gap = Gap(cells[name][MEAN].mean - cells[baselines[name]][MEAN].mean)
            if len(effects[name]) == len(columns):
                effects[name][MEAN] = significance.mean_effect(list(effects[name].values()))
        columns += [MEAN] * bool(complete)
    tests = {(name, task): significance.test(found) for name in effects for task, found in effects[name].items()}
    for (name, task), p in zip(tests, significance.holm([test.p for test in tests.values()]), strict=True):
        cells[name][task].gap = Gap(float(effects[name][task].delta), *tests[name, task], p)

    configs = [config for name in names for config in shown[name].values()]
    notes = [_caption(baseline, configs, len(tests)), *_too_few_seeds(configs), *doubts]
    table = Table(["variant", "model"], columns, [Row(list(name), cells[name]) for name in names], baseline=baseline)
    table.notes = notes + notes_on(study, table, configs)
    return table


def _rows(study: Study) -> dict[RowName, Configs]:
    rows: dict[RowName, list[SeedGroup]] = {}
    for (model, variant), all_configs in by_model(study, shots_apart=False).items():
        for shots, configs in (kinds := group_by(all_configs, shots_of)).items():
            for config, words in zip(configs, differing_settings(configs), strict=True):
                name = _row_name(variant, shots, words, has_other_shots=len(kinds) > 1)
                rows.setdefault(RowName(name, model), []).append(config)
    return {name: group_by(configs, lambda config: config.task) for name, configs in rows.items()}


def _row_name(variant: str, shots: str | None, words: str, has_other_shots: bool) -> str:
    """A config without a variant is named by its shots, and by the keys that tell it from the model's other such."""
    if has_other_shots:
        parts = [variant, shots or "trained"] if variant else [shots or "trained", words]
    else:
        parts = [variant] if variant else [shots or "", words]
    return " ".join(filter(None, parts)) or "default"


def _baselines(rows: dict[RowName, Configs], asked: str) -> dict[RowName, RowName]:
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


def _as_shown(words: str) -> set[str]:
    """`train.lr=3e-5` is shown as `train.lr=3e-05`."""
    number = r"(?<==)-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
    return {re.sub(number, lambda match: show_value(float(match[0])), word) for word in words.split()}


def _dev_sets(config: SeedGroup) -> set[str]:
    return {run.dev_key for run in config.seeds}  # each of FewCLUE's splits has its own


def _choose(own: Configs, baseline: Configs) -> dict[str, SeedGroup]:
    """Each task's best config, among those that can be compared with the baseline if there are any."""
    wanted = {task: _dev_sets(configs[0]) for task, configs in baseline.items()}
    return {task: max(configs, key=lambda c: _dev_sets(c) == wanted.get(task)) for task, configs in own.items()}


def _seeds(config: SeedGroup) -> dict[tuple[int, str], float]:
    return dict(sorted(((run.seed, run.split or ""), run.score or 0.0) for run in config.seeds))


def _effect(treated: SeedGroup, baseline: SeedGroup, resample: Resampler) -> Effect | None:
    pair = treated, baseline
    if min(len(config.seeds) for config in pair) < 2:
        return None
    rows = [[resample(run) for run in sorted(c.seeds, key=lambda run: (run.seed, run.split or ""))] for c in pair]
    count = min(len(row) for own in rows for row in own)  # a slow metric of a user's has fewer
    first, second = (
        Arm(np.array(list(_seeds(config).values())), np.array([row[:count] for row in own]))
        for config, own in zip(pair, rows, strict=True)
    )
    return significance.effect(first, second, paired=_seeds(treated).keys() == _seeds(baseline).keys())


def _mean_cell(configs: Sequence[SeedGroup], cells: Sequence[Cell]) -> Cell:
    """It has a spread only if every task has the same seeds."""
    mean = Cell(fmean(cell.mean for cell in cells), marked=any(cell.marked for cell in cells))
    mean.apart = any(cell.apart for cell in cells)
    first, *others = by_task = [_seeds(config) for config in configs]
    if all(other.keys() == first.keys() for other in others):
        means = [fmean(scores[seed] for scores in by_task) for seed in first]
        mean.sd, mean.seeds = stdev(means) if len(means) > 1 else None, len(means)
    return mean


def _caption(baseline: str, configs: Sequence[SeedGroup], tests: int) -> str:
    counts = sorted({len(config.seeds) for config in configs})
    seeds = f"{counts[0]}{f' to {counts[-1]}' * (len(counts) > 1)} seed{'s' * (counts[-1] > 1)}"
    text = f"Dev scores, as mean ± sd over {seeds}, and their differences from {baseline}."
    if not tests:
        return text
    return (
        f"{text} The {1 - LEVEL:.0%} intervals and two-sided p-values cover both seeds and dev examples, by the "
        "Multi-Bootstrap (Sellam et al., 2022) with a correction for few seeds. "
        f"The p-values, but not the intervals, are corrected by Holm's method for {tests} test{'s' * (tests > 1)}."
    )


def _too_few_seeds(configs: Sequence[SeedGroup]) -> Iterator[str]:
    counts = Counter(len(config.seeds) for config in configs)
    if counts[1]:
        yield "With one seed, a difference cannot be told from the luck of that seed, so it has no interval or p-value."
    if counts[2]:
        yield (
            "Two seeds hardly show how seeds vary, so no conclusion should rest on their p-values. "
            f"Use at least {_ENOUGH_SEEDS}."
        )
