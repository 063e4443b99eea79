"""The Python interface. The package exports these names, and docs/python.md explains them."""

import logging
import os
import signal
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from clue_ft import catalog
from clue_ft.compose import configure, quoted
from clue_ft.config import LIST_KEYS, as_literal
from clue_ft.console import show_messages
from clue_ft.data.given import read_values
from clue_ft.data.splits import read_split
from clue_ft.errors import Interrupted, UserError
from clue_ft.finished import FinishedRun, read_runs
from clue_ft.launch import adopt_launcher, is_main_process, launch
from clue_ft.leaderboard import submit as packing
from clue_ft.leaderboard.dev import dev_examples
from clue_ft.naming import affects_result
from clue_ft.presentation import as_typed
from clue_ft.run_folder import RunFolder, find_runs
from clue_ft.stages import after_stages
from clue_ft.studies.analysis import judge
from clue_ft.studies.jobs import submit_if_asked

if TYPE_CHECKING:
    import pandas as pd

    from clue_ft.predict import Scorer

PathLike = str | os.PathLike[str]


class Run:
    """A finished run. It stands for its folder wherever a path is wanted."""

    def __init__(self, path: PathLike) -> None:
        self._run = FinishedRun(RunFolder.open(_path(path)))
        self.path: Path = self._run.folder.path
        self.score: float | None = self._run.score  # the task's main dev metric, from 0 to 100
        self.result: dict[str, Any] = self._run.result

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, score={None if self.score is None else round(self.score, 2)})"

    def predict(self, inputs: Iterable[Any] | os.PathLike[str]) -> list[Any]:
        """An answer for each text, pair or record, or for each example of a file given as a Path."""
        task = self._scorer.config.task
        if isinstance(inputs, os.PathLike):
            examples = read_split(task, [_path(inputs)], labelled=False).examples
        elif isinstance(inputs, str) and os.path.isfile(inputs):  # noqa: PTH113 (Path raises on a long text)
            raise UserError(f"{inputs!r} could be a file or a text. Pass Path({inputs!r}) or [{inputs!r}].")
        elif hasattr(inputs, "columns") and hasattr(inputs, "to_dict"):  # a DataFrame iterates over its columns' names
            examples = read_values(task, inputs.to_dict("records"))
        else:
            examples = read_values(task, [inputs] if isinstance(inputs, str | Mapping) else inputs)
        answers = self._scorer(examples).answers() if examples else []
        return [as_typed(task, example, answer) for example, answer in zip(examples, answers, strict=True)]

    def dev(self, data_dir: PathLike | None = None) -> "pd.DataFrame":
        """A row for each dev example, with the run's answer, its confidence, and the mark from 0 to 1 that it earns."""
        verdicts = judge(self._run, dev_examples(self._run, None if data_dir is None else os.fspath(data_dir)))
        frame = _frame(
            {k: v for k, v in verdict._asdict().items() if k != "slices"} | verdict.slices for verdict in verdicts
        )
        is_regression = self._run.config["task.answer"] == "number"
        return frame.astype({"gold": float, "predicted": float}) if is_regression else frame

    @cached_property
    def _scorer(self) -> "Scorer":
        from clue_ft.predict import Scorer  # which imports torch

        return Scorer(self._run.folder)


def finetune(task: str, model: PathLike | Mapping[str, Any] | None = None, **overrides: Any) -> Run:
    """Train, score dev and predict test, as `clue-ft task=...` does. A finished run is returned at once.

    `model` is a name of conf/model, a hub id, a folder or a Run. The key `train.lr` is written `train__lr=2e-5`,
    `train={"lr": 2e-5}` or `**{"train.lr": 2e-5}`.
    """
    adopt_launcher()
    if not logging.getLogger("clue_ft").hasHandlers():  # a program that has set up logging keeps its own
        show_messages(quiet=not is_main_process())
    settings: dict[str, Any] = {"task": task}
    if isinstance(model, Mapping) or _is_a_name(model):
        settings["model"] = model
    elif model is not None:
        settings["model.path"] = model
    config = configure(*_words(settings | overrides))
    try:
        folder = launch(after_stages(config))
    except Interrupted as stop:  # by now the run has saved its state
        if stop.signal_number == signal.SIGINT:
            raise KeyboardInterrupt from None
        raise SystemExit(128 + stop.signal_number) from None
    if is_main_process():
        submit_if_asked(config, [RunFolder(folder)])
    return Run(folder)


def load(run: PathLike) -> Run:
    """The finished run at this path, or the only one below it."""
    return Run(run)


def runs(*roots: PathLike) -> "pd.DataFrame":
    """A row for each finished run at or below the roots, by default `outputs`."""
    return _frame(
        {"task": run.task, "model": run.model, "seed": run.seed, "score": run.score}
        | {f"dev.{name}": value for name, value in run.result["dev"].items()}
        | {"official": not run.caveats, "train_examples": run.size("train"), "dev_examples": run.size("dev")}
        | {name: run.result[name] for name in ("steps", "train_seconds", "tokens_per_second")}
        | {key: value for key, value in run.config.items() if affects_result(key) and not key.startswith("task.")}
        | {"path": str(run.folder.path)}
        for run in read_runs(map(_path, roots or ["outputs"]))
    )


def submit(
    *roots: PathLike,
    board: str = "clue1.1",
    output: PathLike = "submit.zip",
    select: Literal["best", "ensemble"] = "best",
    unofficial: bool = False,
) -> Path:
    """Pack the runs at or below the roots into a checked zip, as `clue-ft submit` does, and print its account."""
    folders, file = find_runs(map(_path, roots or ["outputs"])), _path(output)
    options: dict[str, Any] = {"select": select, "unofficial": unofficial, "unofficial_switch": "unofficial=True"}
    print(packing.submit(folders, catalog.load_board(board), file, **options))
    return file


def _is_a_name(model: object) -> bool:
    """Also a mistyped one, which should get a suggestion and not be looked for on the hub."""
    return isinstance(model, str) and (model in catalog.options("model") or not ("/" in model or _path(model).exists()))


def _words(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in settings.items():
        key = prefix + name.replace("__", ".")
        if isinstance(value, Mapping):
            yield from _words(value, f"{key}.")
        else:
            yield f"{key}={_as_word(key, value)}"


def _as_word(key: str, value: Any) -> str:
    """Text is quoted, so that a comma, `null` or ${...} in it means nothing to Hydra."""
    if isinstance(value, str | os.PathLike):
        return quoted(as_literal(os.fspath(value)))
    if isinstance(value, list | tuple):
        if not key.startswith("task.") and key not in LIST_KEYS:
            raise UserError(f"{key} takes one value. Call finetune once for each.")
        return f"[{','.join(_as_word(key, item) for item in value)}]"
    return "null" if value is None else str(value)


def _path(path: PathLike) -> Path:
    return Path(path).expanduser()


def _frame(rows: Iterable[dict[str, Any]]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(list(rows))
