"""The Python interface: training, opening runs, and packing them."""

import logging
import os
import signal
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from clue_ft.config import catalog
from clue_ft.data.in_memory import read_values
from clue_ft.inference.challenges import score_challenges
from clue_ft.inference.presentation import as_dicts
from clue_ft.launch.job import Job
from clue_ft.launch.packing import submit_if_asked
from clue_ft.leaderboard import submit as packing
from clue_ft.pipeline.arguments import configure_from
from clue_ft.plugins.comparison import called_by_script
from clue_ft.plugins.plugin import Plugins, remember_use
from clue_ft.reports.formats import as_records
from clue_ft.reports.report import make_report
from clue_ft.results.dev import DataAccess
from clue_ft.results.finished import DEV, FinishedRun, read_runs
from clue_ft.results.folder import RunFolder, find_runs
from clue_ft.results.naming import affects_result
from clue_ft.results.trust import Trust
from clue_ft.utils.console import show_messages
from clue_ft.utils.environment import adopt_launcher, is_main_process
from clue_ft.utils.errors import Interrupted, UserError
from clue_ft.utils.files import reporting_disk_faults

if TYPE_CHECKING:
    import pandas as pd
    from sklearn.utils import Bunch

    from clue_ft.inference.predict import RunPredictor

PathLike = str | os.PathLike[str]


class Run:
    """A finished run, as `finetune` and `load` return it. It can be passed wherever a path is wanted."""

    def __init__(self, path: PathLike, trust_code: bool = False) -> None:
        self._run = FinishedRun(RunFolder.open(_path(path)))
        self._trust = Trust(trust_code, "trust_code=True")
        self._objects: Plugins = {}
        self.path: Path = self._run.folder.path
        """The run's folder."""
        self.score: float | None = self._run.score
        """The dev score by `task.metric`, or None without a dev set. Built-in metrics are on a scale of 100."""
        self.result: dict[str, Any] = self._run.folder.result()
        """The content of result.json."""

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, score={None if self.score is None else round(self.score, 2)})"

    def predict(
        self, inputs: Iterable[Any] | os.PathLike[str], probabilities: bool = False, top_k: int | None = None
    ) -> list[Any]:
        """Predict an answer for each input. The model is loaded at the first call.

        Args:
            inputs: Texts, pairs of texts or records; a DataFrame or a `datasets.Dataset`; or a `Path` to a file.
            probabilities: Return a dict for each input, with its `id`, `label`, `probability` and `probabilities`.
            top_k: The same, with only the likeliest labels in `probabilities`.
        """
        task = self._predictor.config.task
        if isinstance(inputs, os.PathLike):
            examples = self._predictor.read(_path(inputs)).examples
        elif isinstance(inputs, str) and os.path.isfile(inputs):  # noqa: PTH113 (Path raises on a long text)
            raise UserError(f"{inputs!r} could be a file or a text. Pass Path({inputs!r}) or [{inputs!r}].")
        else:
            examples = read_values(task, inputs)
        if not examples:
            return []
        answer_type = self._predictor.answer_type
        scores = self._predictor(examples)
        if probabilities or top_k:
            return list(as_dicts(answer_type, examples, scores, top_k))
        return list(map(answer_type.to_user, examples, answer_type.decode(scores)))

    def export(
        self,
        output: PathLike,
        format: Literal["transformers", "onnx"] = "transformers",
        int8: bool = False,
        data_dir: PathLike | None = None,
        demonstrations: bool = False,
    ) -> Path:
        """Write a folder that works without clue_ft, check it on dev, and return its path, as `clue-ft export` does.

        Args:
            output: The folder. It must be new, empty, or an earlier export that you have not changed.
            format: For `transformers`, or for ONNX Runtime.
            int8: Quantize an ONNX model.
            data_dir: Where the dev set is, if it has moved.
            demonstrations: Let the export hold, as plain text, the examples of your own that `head.shots` shows.
        """
        from clue_ft.export.export import Options, export  # which imports torch

        folder = None if data_dir is None else os.fspath(data_dir)
        options = Options(format, int8, data_dir=folder, demonstrations=demonstrations)
        with _as_a_program():
            print(export(self._run, _path(output), options, self._trust, self._objects))
        return _path(output)

    def dev(self, data_dir: PathLike | None = None) -> "pd.DataFrame":
        """Return a row for each dev example, for error analysis.

        The columns are `id`, `text`, `gold`, `predicted`, `confidence`, any slices such as OCNLI's `genre`, and `mark`:
        1 if right and 0 if wrong; a tagging's own F1; for a number, 1 less its error as a share of dev's range.
        Each class or option has a column `p(NAME)`, with its probability.

        Args:
            data_dir: Where the dev set is, if it has moved. A run folder holds no data.
        """
        from clue_ft.reports.analysis.examples import every_answer
        from clue_ft.reports.analysis.subject import Subject

        if self.score is None:
            raise UserError(f"{self.path} skipped dev.")
        access = DataAccess(None if data_dir is None else os.fspath(data_dir), self._trust, self._objects)
        frame = _frame(every_answer(Subject.of([self._run], DEV, access)))
        return frame.astype({"gold": float, "predicted": float}) if self._run.answer_type.continuous else frame

    def analyze(self, against: Any = (), **options: Any) -> "Bunch":
        """Return this run's error analysis, as DataFrames. It takes the arguments of [analyze][clue_ft.analyze]."""
        return _analysis([self.path], against, self._trust, self._objects, **options)

    @cached_property
    def _predictor(self) -> "RunPredictor":
        from clue_ft.inference.predict import RunPredictor  # which imports torch

        return RunPredictor(self._run.folder, self._trust, self._objects)


@called_by_script()
def finetune(
    task: str | Mapping[str, Any],
    model: PathLike | Mapping[str, Any] | None = None,
    *,
    train_data: Any = None,
    dev_data: Any = None,
    test_data: Any = None,
    unlabeled_data: Any = None,
    **overrides: Any,
) -> Run:
    """Train, score dev and predict test, as `clue-ft task=...` does.

    A finished run is returned at once, and an unfinished one is resumed. It seeds torch's global generator.

    Args:
        task: A task's name, such as `"tnews"`, or `"custom"` for your own data. A dict of `task.*` keys, such as
            `{"reader": fn}`, is for `custom`, unless its `name` is a built-in task's.
        model: A model's name such as `"bert-base"`, a hub id with its owner, a folder, or a `Run`.
        train_data: A DataFrame, a `datasets.Dataset` or a list of records, in place of `data.train_file`. A copy is
            kept in `.data/` in `output_dir`.
        dev_data: The same for dev.
        test_data: The same for test.
        unlabeled_data: The same for `data.unlabeled_file`. It may be a list of texts.
        **overrides: Config keys. `train.lr` is written `train__lr=2e-5`, `train={"lr": 2e-5}` or
            `**{"train.lr": 2e-5}`. `loss`, `optimizer`, `schedule`, `head`, `head__module` and `task__reader` also
            take your own function or class, and `metrics` and `methods` a dict of them by name.
    """
    adopt_launcher()
    if not logging.getLogger("clue_ft").hasHandlers():  # a program that has set up logging keeps its own
        show_messages(quiet=not is_main_process())
    data = {"train": train_data, "dev": dev_data, "test": test_data, "test_public": None, "unlabeled": unlabeled_data}
    config, objects = configure_from(task, model, overrides, data)
    try:
        with _as_a_program():
            folder = Job(config, objects).run()
    finally:
        for plugin in objects.values():
            remember_use(plugin)
    if is_main_process():
        submit_if_asked(config, [folder])
    run = Run(folder.path, trust_code=True)  # its name says that its code is what the caller has just named
    run._objects = objects
    return run


def load(run: PathLike, trust_code: bool = False) -> Run:
    """Open the finished run at this path, or the only one below it.

    Args:
        run: A run folder, or a folder above one.
        trust_code: Let `predict` and `dev` import the code that the run names, such as its head. Scores need none.
    """
    return Run(run, trust_code)


def analyze(
    *runs: PathLike | Iterable[PathLike],
    against: PathLike | Iterable[PathLike] = (),
    split: str = "dev",
    by: str | Iterable[str] = (),
    slices: Mapping[str, Callable[[Any], Any]] | None = None,
    challenges: Mapping[str, PathLike] | None = None,
    data_dir: PathLike | None = None,
    trust_code: bool = False,
) -> "Bunch":
    """Return an error analysis from saved scores, as `clue-ft analyze` does.

    The result is a dict whose keys are also attributes. `ece` is a number, and `absent` says why a part is None. The
    others are DataFrames: `per_class`, `reliability`, `coverage`, `slices`, `shortcuts`, `errors`, `fixed`, `broken`,
    `suspects` and `conflicts`.

    Args:
        *runs: A run, the seeds of one config, or a folder of either. For `suspects`, that of a cross-validation.
        against: A baseline, named in the same way.
        split: `dev`, or `test_public` for a labelled test set.
        by: Columns of the data to slice by.
        slices: By name, functions of an example. Each returns whether it is in the slice, or the name of its slice.
        challenges: By name, further labelled files to score. This loads the model.
        data_dir: Where the data is, if it has moved.
        trust_code: Let it import the reader or the head that the runs name.
    """
    trust = Trust(trust_code, "trust_code=True")
    return _analysis(runs, against, trust, {}, split, by, slices, challenges, data_dir)


def _analysis(
    runs: Iterable[PathLike | Iterable[PathLike]],
    against: PathLike | Iterable[PathLike] | None,
    trust: Trust,
    objects: Plugins,
    split: str = "dev",
    by: str | Iterable[str] = (),
    slices: Mapping[str, Callable[[Any], Any]] | None = None,
    challenges: Mapping[str, PathLike] | None = None,
    data_dir: PathLike | None = None,
) -> "Bunch":
    from clue_ft.reports.analysis.analysis import Analysis, open_subjects  # which imports scikit-learn
    from clue_ft.reports.analysis.frames import as_frames

    access = DataAccess(None if data_dir is None else os.fspath(data_dir), trust, objects)
    if not isinstance(slices or {}, Mapping) or not all(name.strip() for name in challenges or ()):
        raise UserError("Give each slice and each challenge set a name, as in slices={'negated': function}.")
    subject, baseline = open_subjects(_paths(runs), _paths([against or ()]), split, access)
    if files := {name: _path(file) for name, file in (challenges or {}).items()}:
        score_challenges([*subject.runs, *(baseline.runs if baseline else ())], files, access, trust)
    return as_frames(Analysis(subject, baseline, [by] if isinstance(by, str) else list(by), slices))


def _paths(places: Iterable[PathLike | Iterable[PathLike]]) -> list[Path]:
    """Each is a path, or several."""
    return [_path(one) for place in places for one in ([place] if isinstance(place, str | os.PathLike) else place)]


def runs(*roots: PathLike) -> "pd.DataFrame":
    """Return a row for each finished run at or below the roots, by default `outputs`: scores, settings and `path`."""
    return _frame(
        {"task": run.task, "model": run.model, "seed": run.seed, "score": run.score}
        | {f"dev.{name}": value for name, value in run.result.dev.items()}
        | {"official": not run.caveats, "train_examples": run.size("train"), "dev_examples": run.size("dev")}
        | {"dev_in_train": run.result.dev_in_train and run.result.dev_in_train.share}
        | {name: getattr(run.result, name) for name in ("steps", "train_seconds", "tokens_per_second")}
        | {key: value for key, value in run.config.items() if affects_result(key) and not key.startswith("task.")}
        | {"path": str(run.folder.path)}
        for run in read_runs(map(_path, roots or ["outputs"]))
    )


def report(
    *roots: PathLike, baseline: str | None = None, output: PathLike | None = None, data_dir: PathLike | None = None
) -> "pd.DataFrame":
    """Return the table of `clue-ft report`, with the columns of its CSV. The table's notes are in `attrs["notes"]`.

    Args:
        *roots: Runs, or folders above them. By default `outputs`.
        baseline: A variant. Each other row gets its difference from it, with an interval and a p-value.
        output: Also write the report here, as `.tex`, `.md`, `.html`, `.csv` or `.txt`.
        data_dir: Where the dev sets are, if they have moved.
    """
    folder = None if data_dir is None else os.fspath(data_dir)
    file = None if output is None else _path(output)
    folders = [_path(root) for root in roots or ["outputs"]]
    made = make_report(folders, catalog.load_board("clue1.1"), folder, baseline=baseline, output=file)
    if file:
        made.write(file)
    frame = _frame(as_records(made.table))
    frame.attrs["notes"] = made.table.notes
    return frame


def submit(
    *roots: PathLike,
    board: str = "clue1.1",
    output: PathLike = "submit.zip",
    select: Literal["best", "ensemble", "weighted", "final"] = "best",
    unofficial: bool = False,
) -> Path:
    """Pack the runs at or below the roots into a checked zip, as `clue-ft submit` does, and return its path.

    Args:
        *roots: Runs, or folders above them. By default `outputs`.
        board: The leaderboard.
        output: The zip to write.
        select: Each task's best run, an ensemble with equal or fitted weights, or the runs with `data.train_on_dev`.
        unofficial: Accept predictions made on limited or other test files.
    """
    folders = find_runs(map(_path, roots or ["outputs"]))
    file = _path(output)
    options: dict[str, Any] = {"select": select, "unofficial": unofficial, "unofficial_switch": "unofficial=True"}
    print(packing.submit(folders, catalog.load_board(board), file, **options))
    return file


@contextmanager
def _as_a_program() -> Iterator[None]:
    """End on a signal as Python does, once the work has saved or tidied up, and name a full disk as the commands do."""
    try:
        with reporting_disk_faults():
            yield
    except Interrupted as stop:
        if stop.signal_number == signal.SIGINT:
            raise KeyboardInterrupt from None
        raise SystemExit(128 + stop.signal_number) from None


def _path(path: PathLike) -> Path:
    return Path(path).expanduser()


def _frame(rows: Iterable[dict[str, Any]]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(list(rows))
