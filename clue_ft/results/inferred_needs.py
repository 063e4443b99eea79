"""What a run without `.needs/` depends on, from the paths in its config and the fingerprints in its result.

The paths are tried first. Only where they no longer lead to the recorded content are all the candidates hashed.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain, product
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache

from clue_ft.backbones.checkpoint import fingerprint, has_weights
from clue_ft.config.serialization import read_flat
from clue_ft.results.finished import FinishedRun
from clue_ft.results.folder import RunFolder, is_run
from clue_ft.results.neighbours import places_of
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import digest, real_path
from clue_ft.utils.values import group_by


def infer_needs(
    runs: Sequence[RunFolder], models: Sequence[Path], known: Sequence[RunFolder]
) -> Iterator[tuple[Path, RunFolder]]:
    """Each of the `model/` folders with each of the runs that needs it. `known` holds the rest of any ensemble."""
    search = _Search(models, known)
    for run in runs:
        with suppress(UserError):  # a run without a readable config can never go on
            config = read_flat(run.config_file)
            finished = _finished(run)
            needed = search.starts(run, config, finished)
            if config.get("train.teacher"):
                needed |= {real_path(teacher.folder.model) for teacher in search.teachers(run, config, finished)}
            yield from ((model, run) for model in needed.intersection(models))


class _Search:
    def __init__(self, models: Sequence[Path], known: Sequence[RunFolder]) -> None:
        self._models = models
        self._by_run_name = group_by(models, lambda model: model.parent.name)
        self._known = sorted({real_path(run.path) for run in known})
        self._fingerprint = cache(_fingerprint)
        self._finished = cache(lambda path: _finished(RunFolder(path)))

    def starts(self, run: RunFolder, config: dict[str, Any], finished: FinishedRun | None) -> set[Path]:
        """The folders that its weights and its tokenizer came from."""
        checkpoints = self._named(config.get("model.path"), run)
        tokenizers = self._named(config.get("model.tokenizer"), run)
        if finished is None:
            return {*checkpoints, *tokenizers}
        if config.get("model.tokenizer"):
            by_path = list(product(checkpoints, tokenizers))
            mixed = chain(product(self._models, tokenizers), product(checkpoints, self._models))
        else:
            by_path = [(checkpoint, checkpoint) for checkpoint in checkpoints]
            mixed = chain()
        by_content = chain(mixed, self._same_content(finished))
        for pairs in (by_path, by_content):
            if found := [pair for pair in pairs if self._fingerprint(*pair) == finished.model_fingerprint]:
                return {folder for pair in found for folder in pair}
        return {*checkpoints, *tokenizers}

    def _same_content(self, finished: FinishedRun) -> Iterator[tuple[Path, Path]]:
        """A generator, so that no weights are hashed while a path still leads to the right ones."""
        for model in self._by_fingerprint.get(finished.model_fingerprint, ()):
            yield model, model

    @cached_property
    def _by_fingerprint(self) -> dict[Any, list[Path]]:
        return group_by(self._models, lambda model: self._fingerprint(model, model))

    def teachers(self, run: RunFolder, config: dict[str, Any], student: FinishedRun | None) -> list[FinishedRun]:
        others = (self._finished(path) for path in self._known if path != real_path(run.path))
        possible = [other for other in others if other and other.task == config.get("task.name")]
        name = str(config["train.teacher"])
        places = places_of(name, run)
        by_path = [
            other
            for other in possible
            if other.folder.path.name == Path(name).name or any(map(other.folder.path.is_relative_to, places))
        ]
        if student is None:  # it has recorded no fingerprint yet, so a path that leads nowhere may mean any of them
            return by_path or possible
        for candidates in (by_path, possible):
            if found := [
                one for group in _ensembles(candidates, student) if self._taught(group, student) for one in group
            ]:
                return found
        return by_path

    def _taught(self, teachers: Sequence[FinishedRun], student: FinishedRun) -> bool:
        contents = [(self._fingerprint(one.folder.model, one.folder.model), one.settings) for one in teachers]
        return digest(contents) == student.result.teacher_fingerprint

    def _named(self, name: str | None, run: RunFolder) -> list[Path]:
        """The checkpoint folders that a path or a hub id may mean. A run's name counts wherever the run is now."""
        if not name:
            return []
        name = str(name)
        places = [place if place.is_dir() else place.parent for place in places_of(name, run)]
        folders = [real_path(place / "model") if is_run(place) else place for place in places]
        folders += [model for part in Path(name).parts[-3:] for model in self._by_run_name.get(part, ())]
        with suppress(ValueError):  # not a hub id
            if isinstance(cached := try_to_load_from_cache(name, "config.json"), str):
                folders.append(Path(cached).parent)
        return folders


def _ensembles(runs: Sequence[FinishedRun], student: FinishedRun) -> set[tuple[FinishedRun, ...]]:
    """What `train.teacher` could select among the runs: any one, or those below one folder that are no students."""
    groups: dict[tuple[Path, str | None], list[FinishedRun]] = defaultdict(list)
    for run in runs:
        if run.config["train.teacher"] or run.split != student.split or not run.result.head_traits.predicts:
            continue
        for above in run.folder.path.parents:
            groups[above, None].append(run)
            groups[above, run.fingerprint("train")].append(run)
    return {(run,) for run in runs} | set(map(tuple, groups.values()))


def _fingerprint(checkpoint: Path, tokenizer: Path) -> str | None:
    with suppress(OSError, ValueError, KeyError):  # unreadable, or with a damaged index of shards
        return fingerprint(checkpoint, tokenizer) if has_weights(checkpoint) else None
    return None


def _finished(folder: RunFolder) -> FinishedRun | None:
    with suppress(UserError):
        if folder.finished and (run := FinishedRun(folder)).config:
            return run
    return None
