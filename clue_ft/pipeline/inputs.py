"""What a run reads: its splits, checkpoint, teachers, plug-ins and auxiliary tasks, each with a hash."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from clue_ft.answers.registry import answer_type_of
from clue_ft.backbones import checkpoint as checkpoints
from clue_ft.backbones.generation import generation_fingerprint
from clue_ft.config.schema import READER, UNLABELED, Config, DataConfig, TaskConfig
from clue_ft.data.examples import Example
from clue_ft.data.readers.plugin import attach, whole_fingerprint
from clue_ft.data.splits import SPLITS, Split, is_plain_text, load_split
from clue_ft.pipeline.head_choice import head_traits
from clue_ft.pipeline.other_tasks import about_auxiliary, auxiliary_config, objects_for, own_batch_size
from clue_ft.pipeline.teachers import find_teachers
from clue_ft.plugins.loading import NO_OBJECTS, load_plugins, plugins_fingerprint
from clue_ft.plugins.plugin import Plugin, Plugins
from clue_ft.plugins.sections import plugin_settings
from clue_ft.plugins.traits import HeadTraits
from clue_ft.results.finished import FinishedRun
from clue_ft.results.folder import RunFolder
from clue_ft.results.naming import chosen_settings
from clue_ft.results.trust import locate_model
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import digest
from clue_ft.utils.values import flatten

EVALUATE = "task.metric"  # the key, among the plug-ins, of a metric from the `evaluate` library
_SKIPPED_SHOWN = 10

SplitLoader = Callable[[TaskConfig, DataConfig, str], Split | None]

log = logging.getLogger(__name__)


@dataclass
class TaskInputs:
    splits: dict[str, Split]
    plugins: Plugins
    head_traits: HeadTraits  # of its class
    fingerprints: dict[str, str]  # of each split, and any "reader" and "plugins"

    @property
    def example(self) -> Example:
        return next(iter(self.splits.values())).examples[0]


@dataclass
class Auxiliary(TaskInputs):
    config: Config

    @property
    def fingerprint(self) -> str:
        return digest([chosen_settings(flatten(vars(self.config))), self.fingerprints])


@dataclass
class Inputs(TaskInputs):
    """Its fingerprints also cover the "model", and any "teacher" and "auxiliary" tasks. Its plug-ins include theirs."""

    checkpoint: Path
    teachers: list[RunFolder]
    auxiliary: dict[str, Auxiliary]
    model_code: str | None  # a hash of the checkpoint's own code, if that will run
    generation: str | None  # a hash of its chat template and generation settings, if the head reads them


def load_inputs(config: Config, objects: Plugins = NO_OBJECTS, load: SplitLoader = load_split) -> Inputs:
    """Plug-ins and data come first, so that a fault in them does not wait for a model's download."""
    own = _task_inputs(config, objects, load)
    if config.train.auxiliary and "train" not in own.splits:
        raise UserError(f"train.auxiliary trains beside {config.task.name}, so data.limit_train cannot be 0.")
    auxiliary = {name: _auxiliary(config, name, objects, load) for name in config.train.auxiliary or ()}
    teachers = find_teachers(config, own.head_traits, own.splits.get("train")) if config.train.teacher else []
    checkpoint = locate_model(config.model)
    tokenizer = checkpoints.locate_tokenizer(config.model, checkpoint)
    own.fingerprints["model"] = checkpoints.fingerprint(checkpoint, tokenizer)
    if teachers:
        own.fingerprints["teacher"] = digest(
            [(checkpoints.fingerprint(t.weights()), FinishedRun(t).settings) for t in teachers]
        )
    for name, other in auxiliary.items():
        if templates := generation_fingerprint(other.config.head, other.head_traits, checkpoint, tokenizer):
            other.fingerprints["generation"] = templates
        own.fingerprints[f"auxiliary {name}"] = other.fingerprint
        own.plugins |= {f"per_task.{name}.{key}": plugin for key, plugin in other.plugins.items()}
    return Inputs(
        **vars(own),
        checkpoint=checkpoint,
        teachers=teachers,
        auxiliary=auxiliary,
        model_code=checkpoints.code_fingerprint(checkpoint) if config.model.trust_remote_code else None,
        generation=generation_fingerprint(config.head, own.head_traits, checkpoint, tokenizer),
    )


def _task_inputs(config: Config, objects: Plugins, load: SplitLoader) -> TaskInputs:
    reader = config.task.reader_plugin
    if reader.section and not reader.loaded:  # in a worker, whose config has come without it
        attach(config.task, load_plugins(config, objects, keys=[READER])[READER])
    others = [key for key in plugin_settings(config) if key != READER]
    plugins = load_plugins(config, objects, others) | _evaluate_metric(config)
    traits = head_traits(config, plugins)
    names = [*SPLITS] if traits.predicts else ["train"]  # pretraining sees no scored text
    if config.train.teacher or not traits.predicts:  # otherwise they were for a first stage
        names.append(UNLABELED)
    splits = {name: split for name in names if (split := _load(config, name, load, traits))}
    if not splits:
        raise UserError("All splits are skipped, so there is nothing to do.")
    fingerprints = {name: split.fingerprint for name, split in splits.items()}
    if reader.section:  # it counts by the examples that it yields, and not by its code
        fingerprints["reader"] = whole_fingerprint(example for split in splits.values() for example in split.examples)
    if plugins:
        fingerprints["plugins"] = plugins_fingerprint(config, plugins)
    return TaskInputs(splits, plugins, traits, fingerprints)


def _auxiliary(config: Config, name: str, objects: Plugins, load: SplitLoader) -> Auxiliary:
    with about_auxiliary(name):
        other = auxiliary_config(config, name, objects)
        if other.data.limit_train == 0:
            raise UserError("data.limit_train=0 leaves it no data to train on.")
        inputs = _task_inputs(other, objects_for(name, objects), load)
    if size := own_batch_size(config, name):  # even the default, since otherwise it has the run's
        inputs.fingerprints["batch_size"] = str(size)
    return Auxiliary(**vars(inputs), config=other)


def _evaluate_metric(config: Config) -> Plugins:
    name = config.task.metric
    answer_type = answer_type_of(config.task)
    if name in config.metrics or answer_type.metric(name):
        return {}
    from clue_ft.answers.metrics.hf_metrics import EvaluateMetric  # which imports torch

    others = [*answer_type.metrics, *answer_type.optional_metrics, *config.metrics]
    metric = EvaluateMetric(name, config.task.labels, others)
    return {EVALUATE: Plugin(EVALUATE, metric, metric.fingerprint)}


def _load(config: Config, name: str, load: SplitLoader, traits: HeadTraits) -> Split | None:
    task, file = config.task, config.data.unlabeled_file
    takes_any_text = name == UNLABELED and not traits.predicts and not task.reader_plugin.section
    if takes_any_text and file and is_plain_text(Path(file), config.data):  # a masked LM needs no pair or question
        task = TaskConfig(name=task.name, reader="texts", fields={"text": ["text"]})
    split = load(task, config.data, name)
    if split:
        repairs = "".join(f"; {what}: {count:,}" for what, count in split.repairs.items())
        log.info("%s %s: %s examples%s", config.task.name, name, f"{len(split.examples):,}", repairs)
        for fault in split.skipped[:_SKIPPED_SHOWN]:
            log.warning("Skipping %s", fault)
    return split
