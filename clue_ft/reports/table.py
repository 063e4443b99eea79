"""Models by tasks, and configs by task, as numbers that any format can show."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, stdev
from typing import Literal, NamedTuple

from clue_ft.config import catalog
from clue_ft.config.schema import Board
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
    leaked: bool = False  # some of the examples that it was scored on were trained on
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
        self.runs, self.board = [run for run in runs if not (board.untrained and run.result.steps)], board
        self.trained_left_out = len(runs) - len(self.runs)
        if not (runs := self.runs):
            raise UserError(f"{board.name} takes untrained runs only, and there are none. Run with train.epochs=0.")
        configs = _ranked(group_seeds(run for run in runs if run.score is not None))
        if not configs:
            raise UserError(f"None of the {len(runs)} runs has a dev score, so there is nothing to report.")
        by_task = group_by(configs, lambda config: config.task)
        order = [*board.tasks, *sorted(by_task.keys() - set(board.tasks))]
        self.tasks = {task: by_task[task] for task in order if task in by_task}
        self.settings = dict(zip(configs, differing_settings(configs), strict=True))
        self.models = dict(zip(configs, _model_labels(configs), strict=True))

    def label(self, config: SeedGroup) -> str:
        return f"{self.models[config]} {self.settings[config]}".strip()


def models_table(study: Study) -> Table:
    board, rows = study.board, []
    shown: list[SeedGroup] = []
    for (model, variant), configs in sorted(by_model(study).items()):
        by_task = group_by(configs, lambda config: config.task)
        best = {task: of_task[0] for task, of_task in by_task.items()}
        cells = {task: cell_of(config, by_task[task]) for task, config in best.items()}
        rows.append(Row([model, variant, "dev"], _with_composite(cells, board)))
        if public := {task: cell for task, c in best.items() if (cell := public_cell(c))}:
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
    if any(len({run.split for run in config.runs}) > 1 for config in shown):
        notes.append("FewCLUE's numbered splits count as seeds.")
    if any(cell.tried > 1 for row in table.rows for cell in row.cells.values()):
        notes.append("A best of N is the best of N configs by this same dev score, which flatters it.")
    notes += tuning_notes(shown)
    if folded := dict.fromkeys(config.task for config in shown if config.best.config["data.folds"]):
        notes.append(f"Cross-validations have one score for each seed, out of fold: {', '.join(folded)}.")
    for cause in dict.fromkeys(filter(None, (run.why_mean_of_folds for config in shown for run in config.seeds))):
        notes.append(f"The mean of the folds' scores stands in for an out-of-fold score. {cause}")
    notes += caveat_notes(shown)
    for task, (best, *others) in study.tasks.items():
        phrases = passed_over(best, others) if any(config.task == task for config in shown) else []
        notes += [f"Not compared with the best of {task}: {phrase}." for phrase in phrases]
    alike = (runs for config in shown for runs in group_by(config.runs, lambda run: run.draw).values())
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


def tuning_notes(configs: Sequence[SeedGroup]) -> list[str]:
    """Which scores `tune` chose by, and which are means without those."""
    notes = []
    if chosen_by := dict.fromkeys(c.task for c in configs if c.search_size and not c.set_aside):
        notes.append(f"These scores of tune's trials were used to choose, and need fresh seeds: {some(chosen_by, 9)}.")
    if set_aside := dict.fromkeys(f"{run.task} seed {run.seed}" for c in configs for run in c.set_aside):
        notes.append(f"The seed that tune chose on is left out of the mean: {some(set_aside, 9)}.")
    return notes


def configs_table(study: Study, tasks: Sequence[str]) -> Table:
    configs = [config for task in tasks for config in study.tasks[task]]
    rows = [
        Row(
            [c.task, study.models[c], study.settings[c], c.best.folder.path.name],
            {"dev": cell_of(c)} | ({"test_public": cell} if (cell := public_cell(c)) else {}),
        )
        for c in configs
    ]
    columns = list(dict.fromkeys(name for row in rows for name in row.cells))
    table = Table(["task", "model", "settings", "best run"], columns, rows)
    table.notes = ["Mean ± sd over (n) seeds.", *notes_on(study, table, configs)]
    return table


def shots_of(config: SeedGroup) -> str | None:
    """`zero-shot` or `4-shot`, for a model that was prompted and not trained."""
    run = config.best
    is_prompted = run.result.head_traits.zero_shot and not run.result.steps
    return f"{run.config.get('head.shots') or 'zero'}-shot" if is_prompted else None


def by_model(study: Study, shots_apart: bool = True) -> dict[tuple[str, str], list[SeedGroup]]:
    """The configs of each model and variant, best first. FewCLUE's splits are pooled: the best is just the easiest."""

    def row(config: SeedGroup) -> tuple[str, str]:
        name, split = study.models[config], config.best.split
        name += f", {shots}" if shots_apart and (shots := shots_of(config)) else ""
        return name + (f", split {split}" if split and not split.isdecimal() else ""), config.best.variant or ""

    def recipe(config: SeedGroup) -> object:
        run = config.best
        if not run.split:
            return config
        data = [value for key, value in run.config.items() if key.startswith("data.") and key != "data.split"]
        return digest([run.task, run.settings | {"data.split": None}, data])

    def pooled(configs: list[SeedGroup]) -> list[SeedGroup]:
        alike = group_by(configs, recipe).values()
        return _ranked(SeedGroup([run for c in group for run in c.runs]) for group in alike)

    return {name: pooled(configs) for name, configs in group_by(study.models, row).items()}


def _baselines(study: Study) -> list[Row]:
    """Those that each task's best run scored on its own dev set."""
    cells: dict[str, dict[str, Cell]] = defaultdict(dict)
    has_decoder = any(run.result.head_traits.needs == "decoder" for run in study.runs)  # it may do no better
    for task, (config, *_) in study.tasks.items():
        majority = {"majority": config.best.result.majority} if has_decoder and config.best.result.majority else {}
        for name, score in (config.best.result.baselines | majority).items():
            cells[name][task] = Cell(score, marked=bool(config.best.caveats))
    return [Row([f"{name} baseline", "", "dev"], by_task) for name, by_task in cells.items()]


def _ranked(configs: Iterable[SeedGroup]) -> list[SeedGroup]:
    """A cell stands beside published scores, so the official training set comes first too."""
    return [
        config for of_task in group_by(configs, lambda c: c.task).values() for config in ranked(of_task, _is_official)
    ]


def _is_official(config: SeedGroup) -> bool:
    return not config.best.caveats


def cell_of(config: SeedGroup, chosen_from: Sequence[SeedGroup] = ()) -> Cell:
    assert config.mean is not None
    cell = Cell(config.mean, config.sd, len(config.seeds), bool(config.best.caveats), leaked=bool(config.best.leak))
    if chosen_from:  # a search's pruned trials have left no finished run
        cell.tried = max(config.search_size, sum(can_compare(config, other) for other in chosen_from))
    return cell


def public_cell(config: SeedGroup) -> Cell | None:
    if not (runs := config.scored_on(PUBLIC)):
        return None
    scores = [run.public_score or 0.0 for run in runs]
    sd = stdev(scores) if len(scores) > 1 else None
    marked = any(run.caveats or run.public_caveat for run in runs)
    return Cell(fmean(scores), sd, len(scores), marked, leaked=bool(runs[0].public_leak))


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


def _model_labels(configs: Sequence[SeedGroup]) -> Iterator[str]:
    """Two checkpoints may lie in folders of the same name, and one checkpoint under two names is one model."""
    names: dict[str, str] = {}
    for config in configs:
        names.setdefault(config.best.model_fingerprint, config.model)
    # Each task has a checkpoint of its own after a first stage, and those still make one row.
    staged = {
        c.best.model_fingerprint: c.task
        for c in configs
        if c.best.config["train.tapt"] or c.best.config["train.transfer"]
    }
    holders = Counter((name, staged.get(checkpoint)) for checkpoint, name in names.items())
    for run in (config.best for config in configs):
        name, layers = names[run.model_fingerprint], run.result.num_layers
        name += f" @{run.model_fingerprint[:6]}" if holders[name, staged.get(run.model_fingerprint)] > 1 else ""
        yield f"{name} ({layers} layer{'s' * (layers > 1)})" if layers else name


def caveat_notes(configs: Sequence[SeedGroup]) -> list[str]:
    reasons = dict.fromkeys(f"{config.task} {caveat}" for config in configs for caveat in config.best.caveats)
    public = [run for config in configs for run in config.scored_on(PUBLIC)]
    reasons |= {f"{run.task} test_public: {run.public_caveat}": None for run in public if run.public_caveat}
    leaks = {f"{show_share(c.best.leak)} of {c.task} dev": None for c in configs if c.best.leak}
    leaks |= {f"{show_share(run.public_leak)} of {run.task} test_public": None for run in public if run.public_leak}
    notes = []
    if reasons:
        shown = some(reasons, _CAVEATS_SHOWN)
        notes.append(f"* Limited or unofficial data, not comparable with published scores: {shown}.")
    if leaks:
        notes.append(f"A leaked score is inflated, since its run trained on {some(leaks, _NAMES_SHOWN)}.")
    return notes


def _add_published(table: Table, study: Study) -> None:
    board, shipped = study.board, catalog.options("task")
    wanted = {*study.tasks, *(board.tasks if board.name in table.columns else ())}
    tasks = [catalog.load_task(name) for name in shipped if name in wanted]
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
