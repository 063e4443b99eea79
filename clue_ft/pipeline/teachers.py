"""Teachers for knowledge distillation: finding their runs, and scoring the training set with them."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from clue_ft.answers.registry import answer_type_of
from clue_ft.answers.scores import Scores
from clue_ft.config.schema import Config
from clue_ft.data.examples import Example
from clue_ft.data.splits import Split
from clue_ft.plugins.traits import HeadTraits
from clue_ft.results.finished import FinishedRun
from clue_ft.results.folder import RunFolder, find_runs
from clue_ft.results.stored_answers import check_edited_head
from clue_ft.results.trust import open_for_inference, remote_code_trust, require_trust
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import real_path

if TYPE_CHECKING:
    from clue_ft.training.distributed import Distributed

log = logging.getLogger(__name__)


def find_teachers(config: Config, traits: HeadTraits, train: Split | None) -> list[RunFolder]:
    """A run, or the runs of this task below a folder. Students count only where there are no others."""
    place = Path(str(config.train.teacher))
    runs = [FinishedRun(folder) for folder in find_runs([place])]  # all, or it would be another ensemble
    teachers = [run for run in runs if run.task == config.task.name and run.result.head_traits.predicts]
    teachers = [run for run in teachers if run.split == config.data.split]
    if len(runs) > 1:  # a student is saved beside its teachers, and must not change the ensemble for the next seed
        untaught = [run for run in teachers if not run.config["train.teacher"]]
        teachers = untaught or [
            run for run in teachers if real_path(Path(run.config["train.teacher"])) != real_path(place)
        ]
    # All of a user's tasks may be called custom, and a teacher of another fold has trained on this one's dev.
    if len(runs) > 1 and train and (config.data.folds or not config.task.source.archive):
        teachers = [run for run in teachers if run.fingerprint("train") == train.fingerprint]
    if not teachers or not traits.predicts:
        raise UserError(
            f"train.teacher={place} holds no run that can teach this one. It needs the same task and split. "
            "With your own data or folds, a folder's runs must also have this run's training set; or name just one run."
        )
    for run in teachers:
        kind = run.config["task.labels"], run.config["task.answer"], "task.fields.pair" in run.config
        if kind != (config.task.labels, config.task.answer, "pair" in config.task.fields):
            raise UserError(f"The teacher {run.folder.path} has other labels or other inputs than this run.")
        require_trust(run.folder, remote_code_trust(config.model))
    return [run.folder for run in teachers]


def teacher_scores(
    teachers: Sequence[RunFolder], examples: Sequence[Example], student: Config, cache: Path, distributed: "Distributed"
) -> Scores:
    """The teachers' ensemble, as `submit` would average them, so their tokenizers and heads may differ.

    The scores are made once, one teacher at a time, and kept in `cache` for a resumed run.
    """
    from clue_ft.pipeline.build import load_predictor  # which imports torch

    def predict(teacher: RunFolder) -> Scores:
        config, plugins, is_edited = open_for_inference(teacher, remote_code_trust(student.model))
        log.info("Asking the teacher %s.", teacher.path.name)
        config.train = replace(config.train, max_tokens=student.train.max_tokens, compile=False)
        predictor = load_predictor(config, teacher.model, examples[0], distributed, plugins, trained=True)
        if is_edited:
            check_edited_head(FinishedRun(teacher), lambda some: predictor(some, "check"))
        return predictor(examples, "teacher")

    if distributed.on_main(cache.is_file):
        return distributed.on_main(lambda: Scores.load(cache, len(examples)))
    scores = answer_type_of(student.task).ensemble([predict(teacher) for teacher in teachers])
    distributed.on_main(lambda: scores.save(cache))
    return scores
