"""One run, top to bottom: read the data, name the run, train, score dev, predict test, write the result."""

import logging
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from clue_ft.answers.metrics.base import Metric
from clue_ft.answers.registry import answer_type_of
from clue_ft.answers.scores import Scores
from clue_ft.backbones.linear import matmul_library
from clue_ft.config.schema import Config
from clue_ft.config.serialization import to_yaml
from clue_ft.data.examples import Example
from clue_ft.data.splits import Split
from clue_ft.heads.base import Head
from clue_ft.heads.registry import HEADS
from clue_ft.methods.registry import assemble_methods
from clue_ft.pipeline.build import load_predictor
from clue_ft.pipeline.components import build_components, build_metrics, build_users_methods
from clue_ft.pipeline.gpus import check_device
from clue_ft.pipeline.inputs import Inputs, load_inputs
from clue_ft.pipeline.leaks import TrainingRecord
from clue_ft.pipeline.placement import choose_folder
from clue_ft.pipeline.plugins import NO_OBJECTS
from clue_ft.pipeline.result import build_result
from clue_ft.pipeline.teachers import teacher_scores
from clue_ft.results.dependents import note_dependencies
from clue_ft.results.folder import RunFolder
from clue_ft.results.naming import run_name
from clue_ft.results.predictions import save_predictions, save_test_predictions
from clue_ft.results.resampled import save_resampled
from clue_ft.results.status import StatusFile
from clue_ft.training.batching import BatchSampler
from clue_ft.training.checkpoints import Checkpoints
from clue_ft.training.distributed import Distributed
from clue_ft.training.hooks import Transform, compose_transforms
from clue_ft.training.malloc import keeping_freed_memory
from clue_ft.training.precision import precision_for_training
from clue_ft.training.predictor import Evaluation, Evaluator, Predictor
from clue_ft.training.seeds import keeping_random_state, seed_everything
from clue_ft.training.sharding import check_shardable
from clue_ft.training.tracking import Tracker
from clue_ft.training.trainer import Components, Pruner, Trainer
from clue_ft.utils import files
from clue_ft.utils.errors import Pruned, UserError
from clue_ft.utils.plugins import Plugins

log = logging.getLogger(__name__)


def run(config: Config, pruner: Pruner | None = None, objects: Plugins = NO_OBJECTS) -> Path:
    """Skips a finished run and resumes an unfinished one. Returns the run's folder."""
    inputs = load_inputs(config, objects)
    distributed = Distributed("fp32")  # until it is known whether the run is new
    with distributed.reporting_lost_processes(), keeping_random_state(), ExitStack() as held:
        if len(set(distributed.gather(run_name(config, inputs.fingerprints)))) > 1:
            raise UserError("The processes differ in their settings, data, model or code. Give every node the same.")
        folder = distributed.on_main(lambda: choose_folder(config, inputs))
        if distributed.on_main(lambda: folder.finished):
            log.info("%s is finished already.", folder.path)
            return folder.path
        device = check_device(distributed.device)
        earlier = Checkpoints(folder.checkpoints).precision
        distributed.set_precision(
            distributed.on_main(lambda: precision_for_training(config.train.precision, *earlier()))
        )
        library = matmul_library(distributed.device, distributed.precision)
        log.info("Using %s in %s, with %s's matrix products.", device, distributed.precision, library)
        parts = prepare(config, inputs)
        predictor = load_predictor(config, inputs.checkpoint, inputs.example, distributed, inputs.plugins)
        # A fault in the prediction of a user's head should not wait for an epoch.
        if inputs.plugins.keys() & {"head", "head.module"} and not predictor.is_sharded:
            answer_type_of(config.task).decode(predictor([inputs.example], "trial"))
        distributed.on_main(lambda: held.enter_context(folder.locked()))
        if not distributed.on_main(lambda: folder.finished):  # another command may have got there meanwhile
            status, tracker = StatusFile(folder, distributed.is_main), Tracker(config, folder, distributed.is_main)
            try:
                with status, tracker, keeping_freed_memory(distributed.device):
                    _execute(config, inputs, parts, predictor, folder, status, tracker, pruner)
            except Pruned:
                distributed.on_main(lambda: files.remove(folder.checkpoints))
                raise
    return folder.path


class Parts(NamedTuple):
    examples: list[Example]  # to train on
    transform: Transform | None
    metrics: dict[str, Metric]
    components: Components  # with the user's methods alone


def prepare(config: Config, inputs: Inputs) -> Parts:
    """Build and check all that needs no weights."""
    train, dev = inputs.splits.get("train"), inputs.splits.get("dev")
    users_head = inputs.plugins["head"].target if "head" in inputs.plugins else None  # or a function that makes it
    can_learn = getattr(users_head, "can_learn", HEADS.get(config.head["name"], Head).can_learn)
    examples = list(filter(can_learn, train.examples)) if train else []
    if train and not examples:
        raise UserError(
            f"No answer in {train.source} occurs in its context, so there is nothing to train on. "
            "A decoder can learn such answers, with head=generate."
        )
    seed_everything(config.seed)  # a component may draw its initial weights
    metrics = build_metrics(config, inputs.plugins, dev.examples if dev else [])
    methods = build_users_methods(config, inputs.plugins, examples)
    if config.train.shard:
        check_shardable(assemble_methods(config.train, methods))
    transform = compose_transforms(methods, config.seed, can_learn)
    return Parts(examples, transform, metrics, build_components(config, inputs.plugins, methods))


def _execute(
    config: Config,
    inputs: Inputs,
    parts: Parts,
    predictor: Predictor,
    folder: RunFolder,
    status: StatusFile,
    tracker: Tracker,
    pruner: Pruner | None,
) -> None:
    distributed, task, splits, started = predictor.distributed, config.task, inputs.splits, time.perf_counter()
    shown = predictor.head.observe(parts.examples, config.seed)
    distributed.on_main(lambda: files.write_text(folder.config_file, to_yaml(config)))
    distributed.on_main(lambda: note_dependencies(config))

    record = TrainingRecord(config, inputs, shown)
    if record.leak and record.leak.warning:
        log.warning("%s", record.leak.warning)

    def evaluator(name: str) -> Evaluator:
        return Evaluator(splits[name].examples, predictor, answer_type_of(task), parts.metrics, name)

    dev = evaluator("dev") if "dev" in splits else None
    sampler, components = _training_set(config, inputs, parts, predictor, folder)
    trainer = Trainer(config, predictor, sampler, components, folder, dev, tracker, pruner)
    status.start(trainer.total)
    progress = trainer.fit()
    trainer.save_model()
    distributed.on_main(lambda: record.save(folder.model))

    evaluations = {"dev": trainer.best_evaluation or dev.evaluate()} if dev else {}
    decoding = evaluations["dev"].decoding if dev else {}
    if "test_public" in splits:
        evaluations["test_public"] = evaluator("test_public").evaluate(decoding)
    test_scores = _predict_test(splits, predictor, evaluations.get("test_public")) if "test" in splits else None

    def write() -> None:
        for name, evaluation in evaluations.items():
            save_predictions(folder, name, task, splits[name], evaluation.scores)
        if dev and (metric := parts.metrics[task.metric]) is not answer_type_of(task).metric(task.metric):
            save_resampled(folder, metric, evaluations["dev"].answers, splits["dev"].examples)
        if test_scores:
            name = task.test_set(config.data.test_version).submission
            save_test_predictions(
                folder, name, task, splits["test"], answer_type_of(task).with_decoding(test_scores, decoding)
            )
        result = build_result(config, inputs, parts.metrics, evaluations, progress, predictor, record.leak)
        result["seconds"] = round(trainer.earlier_seconds + time.perf_counter() - started, 1)
        files.write_json(folder.result_file, result)
        files.remove(folder.checkpoints)
        tracker.conclude(result)

    distributed.on_main(write)


def _training_set(
    config: Config, inputs: Inputs, parts: Parts, predictor: Predictor, folder: RunFolder
) -> tuple[BatchSampler, Components]:
    """The batches, and all the methods. Distillation is the one that needs the batches' features."""
    head, users, soft_targets = predictor.head, parts.components.methods, None
    head.counts.clear()
    sampler = BatchSampler(head, parts.examples, config.train.batch_size, config.seed, parts.transform)
    if "train" in inputs.splits:
        inputs.splits["train"].repairs.update(head.counts)
    if inputs.teachers and parts.examples:
        cache = folder.checkpoints / "teacher.npz"
        scores = teacher_scores(inputs.teachers, parts.examples, config, cache, predictor.distributed)
        soft_targets = head.soft_targets(sampler.features or [], scores)
    return sampler, replace(parts.components, methods=assemble_methods(config.train, users, soft_targets))


def _predict_test(splits: dict[str, Split], predictor: Predictor, public: Evaluation | None) -> Scores:
    """Where the test file itself has labels, it has just been read as test_public."""

    def shown(name: str) -> list[object]:
        return [(example.id, example.texts) for example in splits[name].examples]

    if public and shown("test") == shown("test_public"):
        return public.scores
    return predictor(splits["test"].examples, "test")
