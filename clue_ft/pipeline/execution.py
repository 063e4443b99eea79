"""A run once it has its folder and its model: train, save, score, check what was saved, and write the result."""

import logging
import time
from dataclasses import dataclass, replace
from pathlib import Path

from clue_ft.answers.base import Decoding
from clue_ft.answers.registry import answer_type_of
from clue_ft.answers.scores import Scores
from clue_ft.config.schema import UNLABELED, Config
from clue_ft.config.serialization import to_yaml
from clue_ft.methods.distillation import Distillation
from clue_ft.pipeline.final_fit import DevChoice
from clue_ft.pipeline.inputs import Inputs
from clue_ft.pipeline.leaks import TrainingRecord
from clue_ft.pipeline.other_tasks import about_auxiliary
from clue_ft.pipeline.parts import Parts
from clue_ft.pipeline.reloading import check_reloads
from clue_ft.pipeline.result import auxiliary_records, build_result
from clue_ft.pipeline.tasks import show_examples, training_tasks
from clue_ft.pipeline.teachers import teacher_scores
from clue_ft.plugins.traits import Traits
from clue_ft.results.dependents import record_needs
from clue_ft.results.folder import RunFolder
from clue_ft.results.predictions import save_predictions, save_test_predictions
from clue_ft.results.resampled import save_resampled
from clue_ft.results.result import write_result
from clue_ft.results.sources import SourceRecorder
from clue_ft.results.status import StatusFile
from clue_ft.training.predictor import Evaluation, Evaluator, Predictor
from clue_ft.training.seeds import seed_everything
from clue_ft.training.task import TrainingTask
from clue_ft.training.tracking import Tracker
from clue_ft.training.trainer import Pruner, Trainer
from clue_ft.utils import files
from clue_ft.utils.errors import UserError

log = logging.getLogger(__name__)


@dataclass
class Execution:
    config: Config
    inputs: Inputs
    parts: Parts
    predictors: dict[str, Predictor]  # by task
    folder: RunFolder
    sources: SourceRecorder
    choice: DevChoice

    def __post_init__(self) -> None:
        """Writes nothing, so that a fault in the head leaves no folder behind."""
        self.predictor = self.predictors[self.config.task.name]
        self._transforms = any(parts.transform for parts in (self.parts, *self.parts.auxiliary.values()))
        self._splits = self.inputs.splits
        self._answer_type = answer_type_of(self.config.task)
        self._on_main = self.predictor.distributed.on_main
        self._demonstrations = show_examples(self.config, self.parts, self.predictors)
        self._try_predicting()

    def run(self, status: StatusFile, tracker: Tracker, pruner: Pruner | None) -> None:
        started = time.perf_counter()
        self._on_main(self._begin_folder)
        record = TrainingRecord(
            self.config, self.inputs, self.folder, self._demonstrations, self.predictor.head.tokenizer
        )
        self._on_main(record.save)  # a run that diverges still leaves weights
        leaks = record.leaks()
        for warning in record.warnings(leaks):
            log.warning("%s", warning)

        trainer = self._trainer(record, tracker, pruner)
        status.start(trainer.last)
        self._try_saving(trainer)
        progress = trainer.fit()
        with trainer.saving_if_cut_short():
            trainer.save_model(self.folder.model)
            evaluations = self._evaluations(trainer)
            decoding = evaluations["dev"].decoding if "dev" in evaluations else self.choice.decoding
            if "test_public" in self._splits:
                evaluations["test_public"] = self._evaluator("test_public").evaluate(decoding)
            test_scores = self._test_scores(evaluations.get("test_public"), decoding)
            is_fresh = "dev" in evaluations and trainer.best_evaluation is None
            self._check_saved(self.folder.model, is_last=True, known=evaluations["dev"].scores if is_fresh else None)

        if self._transforms:
            leaks = record.leaks()
        result = build_result(self.config, self.inputs, self.parts.metrics, evaluations, progress, self.predictor)
        result.dev_in_train = leaks.get("dev")
        result.test_public_in_train = leaks.get("test_public")
        result.test_public_in_dev = record.test_in_dev()
        result.unlabeled_in = record.unlabeled_overlap()
        result.unlabeled_updates = trainer.drawn.get(UNLABELED, 0) if len(trainer.tasks) > 1 else 0
        result.other_tasks = record.other_tasks
        result.auxiliary = auxiliary_records(self.inputs, trainer, record)
        result.decoding = decoding
        result.choosing_score = progress.best_score if self.config.data.reserve else None
        result.chosen_by = self.choice.run
        result.sources = self.sources.fingerprints()
        result.warnings = record.warnings(leaks) + result.warnings

        def write() -> None:
            if self._transforms:
                record.save()
            record.sign_model()
            self.sources.save()
            self._write_predictions(evaluations, test_scores)
            result.seconds = round(trainer.earlier_seconds + time.perf_counter() - started, 1)
            write_result(self.folder, result)
            self.folder.discard(self.folder.checkpoints)
            tracker.conclude(result)

        self._on_main(write)

    def _begin_folder(self) -> None:
        self.sources.save()  # first, since a config without it is taken for an earlier release's
        files.write_text(self.folder.config_file, to_yaml(self.config))
        self.predictor.head.save_private(self.folder.path)
        record_needs(self.folder, self.config, self.inputs.checkpoint, self.inputs.teachers)

    def _trainer(self, record: TrainingRecord, tracker: Tracker, pruner: Pruner | None) -> Trainer:
        def save_records() -> None:
            if self.inputs.plugins:  # nothing else adds to them as training goes on
                self.sources.save()
            if self._transforms:
                record.save()

        own, *others = training_tasks(self.config, self.inputs, self.parts, self.predictors, record.observing)
        for task in (own, *others):
            self._ask_teachers(task)
        components = replace(
            self.parts.components,
            traits=self._released_traits(),
            other_tasks=others,
            stop_at=self.choice.stop_at,
            before_save=save_records,
        )
        return Trainer(self.config, self.predictor, own.sampler, components, self.folder, own.dev, tracker, pruner)

    def _released_traits(self) -> Traits | None:
        """A run of an earlier release goes on as it began, with every precaution for its plug-ins."""
        reach_the_model = any(key.partition(".")[0] in ("head", "loss", "methods") for key in self.inputs.plugins)
        return Traits() if self.sources.is_of_earlier_release and reach_the_model else None

    def _ask_teachers(self, task: TrainingTask) -> None:
        is_unlabeled = task.name == UNLABELED
        distillation = task.methods.get(f"{UNLABELED}.train.teacher" if is_unlabeled else "train.teacher")
        if not (isinstance(distillation, Distillation) and task.sampler.examples):
            return
        cache = self.folder.checkpoints / ("teacher-unlabeled.npz" if is_unlabeled else "teacher.npz")
        distributed = self.predictor.distributed
        scores = teacher_scores(self.inputs.teachers, task.sampler.examples, self.config, cache, distributed)
        distillation.soft_targets = self.predictor.head.soft_targets(task.sampler.features or [], scores)

    def _try_predicting(self) -> None:
        """A fault in a head's prediction should not wait for an epoch."""
        is_costly = self.predictor.is_sharded or self.config.train.compile  # a batch of one would be compiled apart
        if is_costly:
            return
        if self.inputs.head_traits.predicts:
            self._answer_type.decode(self.predictor([self.inputs.example], "trial"))
        for name, other in self.inputs.auxiliary.items():
            with about_auxiliary(name):
                if "dev" in other.splits:
                    answer_type_of(other.config.task).decode(self.predictors[name]([other.example], "trial"))

    def _try_saving(self, trainer: Trainer) -> None:
        """A head or a method whose model cannot be saved should not wait for the end of training."""
        changes_the_model = trainer.traits.may_do_anything
        is_mended_later = trainer.hooks.has("finish") or trainer.hooks.has("evaluating")  # as LoRA is merged
        if changes_the_model and trainer.total and not is_mended_later and not self.predictor.is_sharded:
            trial = self._on_main(lambda: files.scratch_name(self.folder.model))
            trainer.save_model(trial)
            self._check_saved(trial, is_last=False)
            self._on_main(lambda: files.remove(trial))

    def _check_saved(self, saved: Path, is_last: bool, known: Scores | None = None) -> None:
        if not self.inputs.head_traits.predicts:
            return
        examples = (self._splits.get("dev") or next(iter(self._splits.values()))).examples
        try:
            check_reloads(self.config, self.inputs.plugins, self.predictor, saved, examples, is_last, known)
        except UserError:
            self._on_main(lambda: files.remove(saved))  # the trained weights are still in the checkpoints
            raise

    def _evaluator(self, name: str) -> Evaluator:
        return Evaluator(self._splits[name].examples, self.predictor, self._answer_type, self.parts.metrics, name)

    def _evaluations(self, trainer: Trainer) -> dict[str, Evaluation]:
        seed_everything(0)  # a head may draw as it predicts, and the saved model is compared under this seed
        if trainer.dev is None:
            return {}
        chosen_by = trainer.best_evaluation or trainer.dev.evaluate()
        if not self.config.data.reserve:
            return {"dev": chosen_by}
        seed_everything(0)
        return {"dev": self._evaluator("dev").evaluate(chosen_by.decoding)}

    def _test_scores(self, public: Evaluation | None, decoding: Decoding) -> Scores | None:
        """Where the test file itself has labels, it has just been read as test_public."""

        def shown(name: str) -> list[object]:
            return [(example.id, example.texts) for example in self._splits[name].examples]

        if "test" not in self._splits:
            return None
        if public and shown("test") == shown("test_public"):
            return public.scores
        return self._answer_type.with_decoding(self.predictor(self._splits["test"].examples, "test"), decoding)

    def _write_predictions(self, evaluations: dict[str, Evaluation], test_scores: Scores | None) -> None:
        task = self.config.task
        for name, evaluation in evaluations.items():
            save_predictions(self.folder, name, task, self._splits[name], evaluation.scores)
        metric = self.parts.metrics[task.metric]
        needs_code = metric is not self._answer_type.metric(task.metric) or task.reader_plugin.section
        if "dev" in evaluations and needs_code:
            save_resampled(self.folder, metric, evaluations["dev"].answers, self._splits["dev"].examples)
        if test_scores:
            name = task.test_set(self.config.data.test_version).submission
            save_test_predictions(self.folder, name, task, self._splits["test"], test_scores)
