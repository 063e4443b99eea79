"""All that a run learns from: its tasks' examples, what a transform adds, earlier stages, teachers and named models.

The hashes would let anyone test a guess of a training text, so they stay in the run's folder and out of model/.
"""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from clue_ft.backbones.tokenizer import Tokenizer
from clue_ft.config.schema import UNLABELED, Config
from clue_ft.data.examples import Example
from clue_ft.data.leaks import Leak, copy_hashes, count_read, measure_leak, text_hashes
from clue_ft.data.splits import SPLITS
from clue_ft.pipeline.inputs import Auxiliary, Inputs
from clue_ft.results.folder import RunFolder, is_run
from clue_ft.results.migrations import leak_record_in
from clue_ft.results.neighbours import known_runs, register
from clue_ft.results.origin import find_origin, is_export, read_origin
from clue_ft.results.result import read_result
from clue_ft.results.sources import named_models
from clue_ft.training.hooks import Transform
from clue_ft.utils.errors import UserError, first_line
from clue_ft.utils.files import atomic, real_path, write_json

SCORED_SPLITS = ("dev", "test_public")

_ORIGIN = "origin.json"  # in model/, by which a copy of that folder finds its run


class TrainingRecord:
    def __init__(
        self, config: Config, inputs: Inputs, folder: RunFolder, shown: Sequence[Example], tokenizer: Tokenizer
    ) -> None:
        """`shown` are the demonstrations in its prompts."""
        self._convert = tokenizer.simplified if config.data.to_simplified else None
        self._config = config
        self._splits = inputs.splits
        self._folder = folder
        self.unknown: list[Path] = []  # fine-tuned models of which no record was found
        train = inputs.splits.get("train")
        trains = config.train.epochs and config.train.max_steps != 0
        self._parts: list[np.ndarray] = []
        self._add(() if train and trains else shown)
        for split in (task.splits.get("train") for task in (inputs, *inputs.auxiliary.values())):
            if split and trains:
                self._add(split.examples, split.derived(copy_hashes))
        models = [inputs.checkpoint, *(teacher.model for teacher in inputs.teachers), *named_models(inputs.plugins)]
        self._parts += map(self._learnt_by, models)
        earlier = list(filter(None, (_run_behind(model, Path(config.output_dir)) for model in models)))
        self.other_tasks = sorted(
            {*inputs.auxiliary, *(name for run in earlier for name in _tasks_of(run))} - {config.task.name}
        )
        self._chosen_on = self._dev_hashes(earlier)
        unlabeled = inputs.splits[UNLABELED].examples if trains and UNLABELED in inputs.splits else []
        self._unlabeled = _with_earlier(text_hashes(unlabeled, self._convert), (run.read_unlabeled for run in earlier))
        if folder.trained_on.is_file():  # from before a resume
            self._parts.append(_load(folder.trained_on))

    def observing(self, transform: Transform) -> Transform:
        def observed(examples: list[Example], step: int) -> list[Example]:
            transformed = transform(examples, step)
            self._add(transformed)
            return transformed

        return observed

    def leaks(self, auxiliary: Auxiliary | None = None) -> dict[str, Leak]:
        """By split of the run's own task or of an auxiliary one, as far as training has come."""
        hashes = self._hashes()
        task, splits = (auxiliary.config.task, auxiliary.splits) if auxiliary else (self._config.task, self._splits)
        return {
            name: measure_leak(task, splits.get("train"), split, hashes, name, self._convert)
            for name, split in splits.items()
            if name in SCORED_SPLITS
        }

    def unlabeled_overlap(self) -> dict[str, int]:
        """By split, the examples whose text this run, or one that it learns from, has read without a label."""
        if not len(self._unlabeled):
            return {}
        return {
            name: count_read(split.examples, self._unlabeled, self._convert)
            for name, split in self._splits.items()
            if name in (*SCORED_SPLITS, "test")
        }

    def test_in_dev(self) -> Leak | None:
        """The labelled test examples that helped to choose this checkpoint, or one that it learns from."""
        test = self._splits.get("test_public")
        if not (test and len(self._chosen_on)):
            return None
        return measure_leak(self._config.task, None, test, self._chosen_on, "test_public", self._convert)

    def warnings(self, leaks: dict[str, Leak]) -> list[str]:
        counted = [warning for name, leak in leaks.items() if (warning := leak.warning(name))]
        unknown = [
            f"What {model} was trained on is not recorded here, so this score may hold a leak that is not counted."
            for model in self.unknown
        ]
        if (overlap := self.test_in_dev()) and overlap.leaked:
            counted.append(
                f"{overlap.share:.1%} of the labelled test set is in dev, which chose this checkpoint or one before it."
            )
        counted += [
            f"The unlabelled text holds {count:,} of its {name} examples. It saw no label of theirs, but it is no "
            "longer scored on unseen text alone."
            for name, count in self.unlabeled_overlap().items()
            if count
        ]
        return counted + (unknown if leaks else [])

    def save(self) -> None:
        _save(self._folder.trained_on, self._hashes())
        if len(self._chosen_on):
            _save(self._folder.chosen_on, self._chosen_on)
        if len(self._unlabeled):
            _save(self._folder.read_unlabeled, self._unlabeled)

    def sign_model(self) -> None:
        write_json(self._folder.model / _ORIGIN, {"run": self._folder.path.name})
        register(self._folder.path.parent)

    def _dev_hashes(self, earlier: Sequence[RunFolder]) -> np.ndarray:
        """Of this run's dev set and of the earlier runs'. An official one is taken as it is, and left out."""
        dev = self._splits.get("dev")
        has_own_files = any(map(self._config.data.own_files, SPLITS))
        own = copy_hashes(dev.examples if dev and has_own_files else [], self._convert)
        return _with_earlier(own, (run.chosen_on for run in earlier))

    def _add(self, examples: Sequence[Example], hashes: np.ndarray | None = None) -> None:
        self._parts.append(copy_hashes(examples) if hashes is None else hashes)
        if self._convert:
            self._parts.append(copy_hashes(examples, self._convert))

    def _hashes(self) -> np.ndarray:
        self._parts = [np.unique(np.concatenate(self._parts))]
        return self._parts[0]

    def _learnt_by(self, model: Path) -> np.ndarray:
        run = _run_behind(model, Path(self._config.output_dir))
        places = [run.trained_on, leak_record_in(run.model)] if run else []
        if file := next(filter(Path.is_file, [*places, leak_record_in(model)]), None):
            return _load(file)
        # An export names the whole splits that it has learnt.
        origin = read_origin(model)
        named = {split["fingerprint"] for split in origin.trained_on} if origin else set()
        learnt = [split for split in self._splits.values() if split.fingerprint in named]
        is_tuned = run or is_export(model) or (model / _ORIGIN).is_file()
        if is_tuned and not (named and len(learnt) >= len(named)):
            self.unknown.append(model)
        return copy_hashes([example for split in learnt for example in split.examples])


def _run_behind(model: Path, output_dir: Path) -> RunFolder | None:
    """The run that made these weights, whether they are its model/, a copy of that, or an export."""
    for place in (model, real_path(model)):
        if place.name == "model" and is_run(place.parent):
            return RunFolder(place.parent)
    with suppress(OSError, ValueError, KeyError, TypeError):
        name = json.loads((model / _ORIGIN).read_text(encoding="utf-8"))["run"]
        return next((run for run in known_runs([output_dir, model]) if run.path.name == name), None)
    return find_origin(model, output_dir)


def _tasks_of(run: RunFolder) -> list[str]:
    """Those that it has learnt from. One that has no result tells nothing."""
    with suppress(UserError):
        result = read_result(run)
        return [*([result.task] if result.steps else []), *result.other_tasks]
    return []


def _with_earlier(own: np.ndarray, files: Iterable[Path]) -> np.ndarray:
    return np.unique(np.concatenate([own, *(_load(file) for file in files if file.is_file())]))


def _save(file: Path, hashes: np.ndarray) -> None:
    with atomic(file) as scratch, scratch.open("wb") as opened:
        np.save(opened, hashes)


def _load(file: Path) -> np.ndarray:
    try:
        return np.load(file, allow_pickle=False).astype("<u8", casting="safe")
    except (OSError, ValueError, TypeError, EOFError) as error:
        raise UserError(f"{file} is damaged ({first_line(error)}). Delete it to go on without.") from error
