"""What a run reads: its splits, its checkpoint, its teachers and its plug-ins, each with a hash of its content."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from clue_ft.answers.registry import answer_type_of
from clue_ft.backbones import checkpoint as checkpoints
from clue_ft.backbones.generation import generation_fingerprint
from clue_ft.config.schema import READER, Config, DataConfig, TaskConfig
from clue_ft.data.examples import Example
from clue_ft.data.readers.plugin import attach, whole_fingerprint
from clue_ft.data.splits import SPLITS, Split, load_split
from clue_ft.pipeline.head_choice import head_traits
from clue_ft.pipeline.teachers import find_teachers
from clue_ft.plugins.loading import NO_OBJECTS, load_plugins, plugins_fingerprint
from clue_ft.plugins.plugin import Plugin, Plugins
from clue_ft.plugins.sections import plugin_settings
from clue_ft.plugins.traits import HeadTraits
from clue_ft.results.finished import FinishedRun
from clue_ft.results.folder import RunFolder
from clue_ft.results.trust import locate_model
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import digest

EVALUATE = "task.metric"  # the key, among the plug-ins, of a metric from the `evaluate` library
_SKIPPED_SHOWN = 10

SplitLoader = Callable[[TaskConfig, DataConfig, str], Split | None]

log = logging.getLogger(__name__)


class Inputs(NamedTuple):
    splits: dict[str, Split]
    checkpoint: Path
    fingerprints: dict[str, str]  # of each split, the "model", and any "reader", "teacher" and "plugins"
    teachers: list[RunFolder]
    plugins: Plugins
    model_code: str | None  # a hash of the checkpoint's own code, if that will run
    generation: str | None  # a hash of its chat template and generation settings, if the head reads them
    head_traits: HeadTraits  # of its class

    @property
    def example(self) -> Example:
        return next(iter(self.splits.values())).examples[0]


def load_inputs(config: Config, objects: Plugins = NO_OBJECTS, load: SplitLoader = load_split) -> Inputs:
    """Plug-ins and data come first, so that a fault in them does not wait for a model's download."""
    reader = config.task.reader_plugin
    if reader.section and not reader.loaded:  # in a worker, whose config has come without it
        attach(config.task, load_plugins(config, objects, keys=[READER])[READER])
    others = [key for key in plugin_settings(config) if key != READER]
    plugins = load_plugins(config, objects, others) | _evaluate_metric(config)
    traits = head_traits(config, plugins)
    names = SPLITS if traits.predicts else ["train"]  # pretraining sees no other text
    splits = {name: split for name in names if (split := _load(config, name, load))}
    if not splits:
        raise UserError("All splits are skipped, so there is nothing to do.")
    teachers = find_teachers(config, traits, splits.get("train")) if config.train.teacher else []
    checkpoint = locate_model(config.model)
    fingerprints = {name: split.fingerprint for name, split in splits.items()}
    if reader.section:  # it counts by the examples that it yields, and not by its code
        fingerprints["reader"] = whole_fingerprint(example for split in splits.values() for example in split.examples)
    tokenizer = checkpoints.locate_tokenizer(config.model, checkpoint)
    fingerprints["model"] = checkpoints.fingerprint(checkpoint, tokenizer)
    generation = generation_fingerprint(config.head, traits, checkpoint, tokenizer)
    if teachers:
        fingerprints["teacher"] = digest(
            [(checkpoints.fingerprint(t.weights()), FinishedRun(t).settings) for t in teachers]
        )
    if plugins:
        fingerprints["plugins"] = plugins_fingerprint(config, plugins)
    code = checkpoints.code_fingerprint(checkpoint) if config.model.trust_remote_code else None
    return Inputs(splits, checkpoint, fingerprints, teachers, plugins, code, generation, traits)


def _evaluate_metric(config: Config) -> Plugins:
    name = config.task.metric
    answer_type = answer_type_of(config.task)
    if name in config.metrics or answer_type.metric(name):
        return {}
    from clue_ft.answers.metrics.hf_metrics import EvaluateMetric  # which imports torch

    others = [*answer_type.metrics, *answer_type.optional_metrics, *config.metrics]
    metric = EvaluateMetric(name, config.task.labels, others)
    return {EVALUATE: Plugin(EVALUATE, metric, metric.fingerprint)}


def _load(config: Config, name: str, load: SplitLoader) -> Split | None:
    split = load(config.task, config.data, name)
    if split:
        repairs = "".join(f"; {what}: {count:,}" for what, count in split.repairs.items())
        log.info("%s %s: %s examples%s", config.task.name, name, f"{len(split.examples):,}", repairs)
        for fault in split.skipped[:_SKIPPED_SHOWN]:
            log.warning("Skipping %s", fault)
    return split
