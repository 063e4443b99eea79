"""The parts of a run that need no weights: its examples, metrics, methods, optimizer and schedule."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from clue_ft.answers.metrics.base import Metric
from clue_ft.answers.metrics.custom import CustomMetric
from clue_ft.answers.registry import answer_type_of
from clue_ft.config.schema import UNLABELED, Config, TrainConfig
from clue_ft.data.examples import Example
from clue_ft.heads.base import Head
from clue_ft.heads.registry import HEADS
from clue_ft.methods.base import Method, overrides
from clue_ft.methods.loss import Loss, class_weights
from clue_ft.methods.registry import assemble_methods
from clue_ft.pipeline.inputs import EVALUATE, Inputs, TaskInputs
from clue_ft.pipeline.other_tasks import about_auxiliary, serving
from clue_ft.plugins.plugin import Plugin, Plugins, check_signature
from clue_ft.training.hooks import Transform, check_hooks, compose_transforms
from clue_ft.training.optimizer import OptimizerFactory
from clue_ft.training.seeds import seed_everything
from clue_ft.training.sharding import check_shardable
from clue_ft.training.trainer import Components
from clue_ft.utils.errors import UserError

log = logging.getLogger(__name__)


class Parts(NamedTuple):
    examples: list[Example]  # to train on
    transform: Transform | None
    metrics: dict[str, Metric]
    components: Components
    auxiliary: dict[str, "Parts"]


def prepare(config: Config, inputs: Inputs) -> Parts:
    """Build and check all that needs no weights."""
    auxiliary = {}
    for name, other in inputs.auxiliary.items():
        with about_auxiliary(name):
            auxiliary[name] = _prepare_task(serving(config, other.config), other, prefix=f"per_task.{name}.")
    return _prepare_task(config, inputs)._replace(auxiliary=auxiliary)


def _prepare_task(config: Config, inputs: TaskInputs, prefix: str = "") -> Parts:
    """`prefix` is what the keys of its methods begin with."""
    train = inputs.splits.get("train")
    dev = inputs.splits.get("dev")
    users_head = inputs.plugins["head"].target if "head" in inputs.plugins else None  # or a function that makes it
    can_learn = getattr(users_head, "can_learn", HEADS.get(config.head["name"], Head).can_learn)
    examples = list(filter(can_learn, train.examples)) if train else []
    if train and not examples:
        raise UserError(
            f"No answer in {train.source} occurs in its context, so there is nothing to train on. "
            "A decoder can learn such answers, with head=generate."
        )
    if UNLABELED in inputs.splits and not inputs.head_traits.predicts:  # to pretraining, all texts are alike
        examples += inputs.splits[UNLABELED].examples
    seed_everything(config.seed)  # a plug-in may draw its initial weights
    metrics = build_metrics(config, inputs.plugins, dev.examples if dev else [])
    assembled = assemble_methods(config.train, _plugged_in_methods(config, inputs.plugins, examples))
    methods = {prefix + key: method for key, method in assembled.items()}
    if config.train.shard:
        check_shardable(methods)
    transform = compose_transforms(methods, config.seed, can_learn)
    return Parts(examples, transform, metrics, build_components(config, inputs.plugins, methods), {})


def build_metrics(config: Config, plugins: Plugins, examples: Sequence[Example]) -> dict[str, Metric]:
    """The built-in metrics and the user's. Each of those is tried on `examples`, so that a fault shows at once."""
    answer_type = answer_type_of(config.task)
    metrics = answer_type.reported_metrics()
    references = [example.reference for example in examples]
    shifted = [  # some right and some wrong, as a model's answers are
        other if answer_type.is_possible(example, other) and answer_type.empty is None else example.reference
        for example, other in zip(examples, references[1:] + references[:1], strict=True)
    ]
    for key, plugin in plugins.items():
        if key.startswith("metrics."):
            custom = CustomMetric(key, plugin.function("predictions", "references"), answer_type.to_user)
            metrics[key.removeprefix("metrics.")] = custom
            if examples:
                custom.unchecked(shifted, examples)
    if EVALUATE in plugins:
        metric = metrics[config.task.metric] = plugins[EVALUATE].target
        if examples and metric(references, examples) < metric(shifted, examples):
            raise UserError(
                f"task.metric={config.task.metric} is better when lower. Wrap it in a function that negates it."
            )
    return metrics


def _plugged_in_methods(config: Config, plugins: Plugins, examples: Sequence[Example]) -> dict[str, Method]:
    """The loss comes first, so that a regularizer adds to it."""
    methods: dict[str, Method] = {}
    weights = config.train.class_weights
    if "loss" in plugins or weights is not None:
        methods["loss"] = Loss(
            plugins["loss"].function("logits", "targets") if "loss" in plugins else None,
            None if weights is None else class_weights(weights, config.task.labels, examples),
        )
    for key, plugin in plugins.items():
        if key.startswith("methods."):
            methods[key] = check_hooks(key, plugin.build())
            if config.train.teacher and overrides(methods[key], "transform"):
                raise UserError(f"train.teacher scores each example once, so it cannot follow the transform of {key}.")
    return methods


def build_components(config: Config, plugins: Plugins, methods: dict[str, Method]) -> Components:
    return Components(
        methods,
        _optimizer_factory(config.train, plugins["optimizer"]) if "optimizer" in plugins else None,
        plugins["schedule"].function("step", "total_steps") if "schedule" in plugins else None,
    )


def _optimizer_factory(settings: TrainConfig, plugin: Plugin) -> OptimizerFactory:
    factory = plugin.partial()
    if "lr" in factory.keywords:
        raise UserError("optimizer.lr would be overridden by the schedule. Set train.lr instead.")
    check_signature("optimizer", factory, "(parameter groups, lr=train.lr)", [], lr=settings.lr)
    for key in ("adam_epsilon", "bias_correction"):
        if getattr(settings, key) != getattr(TrainConfig, key):
            log.warning("train.%s applies to the default optimizer only, and is not used.", key)
    return factory
