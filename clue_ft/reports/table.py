"""Models by tasks, and configs by task, as numbers that any format can show."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, stdev
from typing import Literal, NamedTuple

from clue_ft.config import catalog
from clue_ft.config.schema import Board
from clue_ft.leaderboard.boards import outside_data_notes
from clue_ft.results.cross_validation import merge_folds
from clue_ft.results.finished import PUBLIC, FinishedRun, SeedGroup, differing_settings, group_seeds, show_share
from clue_ft.results.ranking import can_compare, passed_over, ranked
from clue_ft.utils.errors import UserError, some
from clue_ft.utils.files import digest
from clue_ft.utils.values import group_by

_BASELINES = ("bert-base", "roberta-wwm")
_CAVEATS_SHOWN = 3
_NAMES_SHOWN = 20


class Gap(NamedTuple):
    """A difference from the baseline. The rest is None where it could not be tested."""

    delta: float
    low: float | None = None
    high: float | None = None
    p_raw: float | None = None
    p: float | None = None  # corrected for the number of tests


@dataclass
class Cell:
    mean: float
    sd: float | None = None
    seeds: int | None = None
    marked: bool = False  # from limited, unofficial or leaked data
    leaked: bool = False  # some of its examples were trained on or, for a test set, are in dev
    tried: int = 1  # configs, of which this is the best
    gap: Gap | None = None
    apart: bool = False  # from the best of its column, with which it cannot be compared


@dataclass
class Row:
    labels: list[str]
    cells: dict[str, Cell]
    published: bool = False


@dataclass
class Table:
    labels: list[str]  # the headings of the columns that hold text
    columns: list[str]  # and of those that hold scores
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    baseline: str | None = None  # where the cells have gaps


class Study:
    """The scored runs as configs, each task's from best to worst."""

    def __init__(
        self, runs: Sequence[FinishedRun], board: Board, data_dir: str | None = None, damaged: Sequence[Path] = ()
    ) -> None:
        self.damaged = damaged  # the folders of the runs that were left out
        runs = merge_folds(runs, data_dir)
        self.board = board
        self.runs = [run for run in runs if not (board.untrained and run.result.steps)]
        self.trained_left_out = len(runs) - len(self.runs)
        if not (runs := self.runs):
            raise UserError(f"{board.name} takes untrained runs only, and there are none. Run with train.epochs=0.")
        groups = _ranked(group_seeds(run for run in runs if run.score is not None))
        if not groups:
            raise UserError(f"None of the {len(runs)} runs has a dev score, so there is nothing to report.")
        by_task = group_by(groups, lambda group: group.task)
        order = [*board.tasks, *sorted(by_task.keys() - set(board.tasks))]
        self.tasks = {task: by_task[task] for task in order if task in by_task}
        self.settings = dict(zip(groups, differing_settings(groups), strict=True))
        self.models = dict(zip(groups, _model_labels(groups), strict=True))

    def label(self, group: SeedGroup) -> str:
        return f"{self.models[group]} {self.settings[group]}".strip()


def models_table(study: Study) -> Table:
    board = study.board
    rows = []
    shown: list[SeedGroup] = []
    for (model, variant), groups in sorted(by_model(study).items()):
        by_task = group_by(groups, lambda group: group.task)
        best = {task: of_task[0] for task, of_task in by_task.items()}
        cells = {task: cell_of(group, by_task[task]) for task, group in best.items()}
        rows.append(Row([model, variant, "dev"], _with_composite(cells, board)))
        if public := {task: cell for task, group in best.items() if (cell := public_cell(group, by_task[task]))}:
            rows.append(Row([model, variant, "test_public"], _with_composite(public, board)))
        shown += best.values()
    rows += _baselines(study)
    columns = list(study.tasks) + ([board.name] if any(board.name in row.cells for row in rows) else [])
    table = Table(["model", "variant", "split"], columns, rows, ["Mean ± sd over (n) seeds."])
    if board.name in columns:
        table.notes.append(f"{board.name} is the mean of the board's {len(board.tasks)} tasks.")
    elif set(board.tasks) & set(study.tasks):
        table.notes.append(f"No model has all {len(board.tasks)} tasks of {board.name}, so their mean is not shown.")
    table.notes += ([board.note] if board.note else []) + notes_on(study, table, shown)
    _add_published(table, study)
    if not any(run.variant for run in study.runs):
        for labels in (table.labels, *(row.labels for row in table.rows)):
            del labels[1]
    return table


def notes_on(study: Study, table: Table, shown: Sequence[SeedGroup]) -> list[str]:
    """What a reader must know of how the cells were chosen, and of the runs that no cell shows."""
    notes = []
    if any(len({run.split for run in group.runs}) > 1 for group in shown):
        notes.append("FewCLUE's numbered splits count as seeds.")
    if any(cell.tried > 1 for row in table.rows for cell in row.cells.values()):
        notes.append("A best of N is the best of N configs by this same dev score, which flatters it.")
    notes += tuning_notes(shown)
    if folded := dict.fromkeys(group.task for group in shown if group.best.config["data.folds"]):
        notes.append(f"Cross-validations have one score for each seed, out of fold: {', '.join(folded)}.")
    for cause in dict.fromkeys(filter(None, (run.why_mean_of_folds for group in shown for run in group.seeds))):
        notes.append(f"The mean of the folds' scores stands in for an out-of-fold score. {cause}")
    notes += caveat_notes(shown)
    notes += outside_data_notes(study.board, [group.best for group in shown])
    for task, (best, *others) in study.tasks.items():
        phrases = passed_over(best, others) if any(group.task == task for group in shown) else []
        notes += [f"Not compared with the best of {task}: {phrase}." for phrase in phrases]
    alike = (runs for group in shown for runs in group_by(group.runs, lambda run: run.draw).values())
    repeats = [" = ".join(run.folder.path.name for run in runs) for runs in alike if len(runs) > 1]
    if repeats:
        notes.append(f"Runs that repeat another but for the model's name or the test set count once: {some(repeats)}.")
    if unscored := sum(run.score is None for run in study.runs):
        notes.append(f"Runs without a dev score are left out: {unscored}.")
    if study.trained_left_out:
        notes.append(f"Trained runs do not count for {study.board.name}, and are left out: {study.trained_left_out}.")
    if study.damaged:
        notes.append(f"Damaged runs are left out: {some((path.name for path in study.damaged), _NAMES_SHOWN)}.")
    return notes


def tuning_notes(groups: Sequence[SeedGroup]) -> list[str]:
    """Which scores `tune` chose by, and which are means without those."""
    notes = []
    if chosen_by := dict.fromkeys(group.task for group in groups if group.search_size and not group.set_aside):
        notes.append(f"These scores of tune's trials were used to choose, and need fresh seeds: {some(chosen_by, 9)}.")
    if set_aside := dict.fromkeys(f"{run.task} seed {run.seed}" for group in groups for run in group.set_aside):
        notes.append(f"The seed that tune chose on is left out of the mean: {some(set_aside, 9)}.")
    return notes


def configs_table(study: Study, tasks: Sequence[str]) -> Table:
    groups = [group for task in tasks for group in study.tasks[task]]
    rows = [
        Row(
            [group.task, study.models[group], study.settings[group], group.best.folder.path.name],
            {"dev": cell_of(group)} | ({"test_public": cell} if (cell := public_cell(group)) else {}),
        )
        for group in groups
    ]
    columns = list(dict.fromkeys(name for row in rows for name in row.cells))
    table = Table(["task", "model", "settings", "best run"], columns, rows)
    table.notes = ["Mean ± sd over (n) seeds.", *notes_on(study, table, groups)]
    return table


def shots_of(group: SeedGroup) -> str | None:
    """`zero-shot` or `4-shot`, for a model that was prompted and not trained."""
    run = group.best
    is_prompted = run.result.head_traits.zero_shot and not run.result.steps
    return f"{run.config.get('head.shots') or 'zero'}-shot" if is_prompted else None


def by_model(study: Study, shots_apart: bool = True) -> dict[tuple[str, str], list[SeedGroup]]:
    """The configs of each model and variant, best first. FewCLUE's splits are pooled: the best is just the easiest."""

    def row(group: SeedGroup) -> tuple[str, str]:
        name = study.models[group]
        if shots_apart and (shots := shots_of(group)):
            name += f", {shots}"
        if (split := group.best.split) and not split.isdecimal():
            name += f", split {split}"
        return name, group.best.variant or ""

    def recipe(group: SeedGroup) -> object:
        run = group.best
        if not run.split:
            return group
        data = [value for key, value in run.config.items() if key.startswith("data.") and key != "data.split"]
        return digest([run.task, run.settings | {"data.split": None}, data])

    def pooled(groups: list[SeedGroup]) -> list[SeedGroup]:
        by_recipe = group_by(groups, recipe).values()
        return _ranked(SeedGroup([run for group in alike for run in group.runs]) for alike in by_recipe)

    return {name: pooled(groups) for name, groups in group_by(study.models, row).items()}


def _baselines(study: Study) -> list[Row]:
    """Those that each task's best run scored on its own dev set."""
    cells: dict[str, dict[str, Cell]] = defaultdict(dict)
    has_decoder = any(run.result.head_traits.needs == "decoder" for run in study.runs)  # it may do no better
    for task, (group, *_) in study.tasks.items():
        majority = {"majority": group.best.result.majority} if has_decoder and group.best.result.majority else {}
        for name, score in (group.best.result.baselines | majority).items():
            cells[name][task] = Cell(score, marked=bool(group.best.caveats))
    return [Row([f"{name} baseline", "", "dev"], by_task) for name, by_task in cells.items()]


def _ranked(groups: Iterable[SeedGroup]) -> list[SeedGroup]:
    """A cell stands beside published scores, so the official training set comes first too."""
    by_task = group_by(groups, lambda group: group.task)
    return [group for of_task in by_task.values() for group in ranked(of_task, _is_official)]


def _is_official(group: SeedGroup) -> bool:
    return not group.best.caveats


def cell_of(group: SeedGroup, chosen_from: Sequence[SeedGroup] = ()) -> Cell:
    assert group.mean is not None
    cell = Cell(group.mean, group.sd, len(group.seeds), bool(group.best.caveats), leaked=bool(group.best.leak))
    if chosen_from:  # a search's pruned trials have left no finished run
        cell.tried = max(group.search_size, sum(can_compare(group, other) for other in chosen_from))
    return cell


def public_cell(group: SeedGroup, chosen_from: Sequence[SeedGroup] = ()) -> Cell | None:
    if not (runs := group.scored_on(PUBLIC)):
        return None
    scores = [run.public_score or 0.0 for run in runs]
    sd = stdev(scores) if len(scores) > 1 else None
    marked = any(run.caveats or run.public_caveat for run in runs)
    cell = Cell(fmean(scores), sd, len(scores), marked, leaked=bool(runs[0].leak_on(PUBLIC)))
    if runs[0].public_in_dev:  # then these examples helped to pick the config
        cell.tried = cell_of(group, chosen_from).tried
    return cell


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def mean_of(cells: Sequence[Cell]) -> Cell:
    """Over tasks. It is as doubtful as any of them."""
    return Cell(
        fmean(cell.mean for cell in cells),
        marked=any(cell.marked for cell in cells),
        leaked=any(cell.leaked for cell in cells),
        apart=any(cell.apart for cell in cells),
    )


def _with_composite(cells: dict[str, Cell], board: Board) -> dict[str, Cell]:
    if not set(board.tasks) <= cells.keys():
        return cells
    return cells | {board.name: mean_of([cells[task] for task in board.tasks])}


def _model_labels(groups: Sequence[SeedGroup]) -> Iterator[str]:
    """Two checkpoints may lie in folders of the same name, and one checkpoint under two names is one model."""
    names: dict[str, str] = {}
    for group in groups:
        names.setdefault(group.best.model_fingerprint, group.model)
    # Each task has a checkpoint of its own after a first stage, and those still make one row.
    runs = [group.best for group in groups]
    staged = {
        run.model_fingerprint: (run.task, bool(run.config["train.tapt"] and run.config["data.unlabeled_file"]))
        for run in runs
        if run.config["train.tapt"] or run.config["train.transfer"]
    }
    holders = Counter((name, staged.get(checkpoint)) for checkpoint, name in names.items())
    for run in runs:
        name = names[run.model_fingerprint]
        if holders[name, staged.get(run.model_fingerprint)] > 1:
            name += f" @{run.model_fingerprint[:6]}"
        if run.result.num_layers:
            name += f" ({counted(run.result.num_layers, 'layer')})"
        if more := [*run.result.auxiliary, *(["unlabelled text"] if run.config["data.unlabeled_file"] else [])]:
            name += f" with {', '.join(more)}"
        yield name


def caveat_notes(groups: Sequence[SeedGroup]) -> list[str]:
    reasons = dict.fromkeys(f"{group.task} {caveat}" for group in groups for caveat in group.best.caveats)
    public = [run for group in groups for run in group.scored_on(PUBLIC)]
    reasons |= {f"{run.task} test_public: {run.public_caveat}": None for run in public if run.public_caveat}
    leaks = {f"{show_share(group.best.leak)} of {group.task} dev": None for group in groups if group.best.leak}
    leaks |= {f"{show_share(run.public_leak)} of {run.task} test_public": None for run in public if run.public_leak}
    notes = []
    if reasons:
        shown = some(reasons, _CAVEATS_SHOWN)
        notes.append(f"* Limited or unofficial data, not comparable with published scores: {shown}.")
    if leaks:
        notes.append(f"A leaked score is inflated, since its run trained on {some(leaks, _NAMES_SHOWN)}.")
    if in_dev := {
        f"{show_share(run.public_in_dev)} of {run.task} test_public": None for run in public if run.public_in_dev
    }:
        shown = some(in_dev, _NAMES_SHOWN)
        notes.append(f"A leaked test score is inflated, since dev chose the checkpoint and holds {shown}.")
    return notes


def _add_published(table: Table, study: Study) -> None:
    board = study.board
    wanted = {*study.tasks, *(board.tasks if board.name in table.columns else ())}
    tasks = [catalog.load_task(name) for name in catalog.options("task") if name in wanted]
    sources: dict[str, None] = {}

    def add(model: str, split: str, source: str, cells: dict[str, Cell]) -> None:
        if cells.keys() & set(table.columns):
            table.rows.append(Row([model, "", split], cells, published=True))
            sources[f"{split.capitalize()}: {source}."] = None

    def add_rows(kind: Literal["published", "reference"]) -> None:
        for row in catalog.load_scores(kind):
            cells = {name: Cell(score) for name, score in (row.scores | row.boards).items()}
            add(row.model, f"{kind} {row.split}", row.source, cells)

    add_rows("reference")
    for model in dict.fromkeys([*_BASELINES, *(run.model for run in study.runs)]):
        known = [task for task in tasks if model in task.published]
        cells = _with_composite({task.name: Cell(task.published[model]) for task in known}, board)
        add(model, "published dev", "; ".join(dict.fromkeys(task.published_source for task in known)), cells)
    add_rows("published")
    table.notes += sources
