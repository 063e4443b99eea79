"""Putting a checkpoint, a backbone and a head together."""

import gc
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from clue_ft.backbones.loading import position_limit
from clue_ft.backbones.registry import open_backbone
from clue_ft.config.schema import TARGET, Config
from clue_ft.data.examples import Example
from clue_ft.heads.base import Head
from clue_ft.heads.registry import HEADS
from clue_ft.heads.task_model import TaskModel
from clue_ft.pipeline.head_choice import check_gives_answers, check_head_fits, head_name
from clue_ft.pipeline.inputs import Inputs
from clue_ft.pipeline.other_tasks import about_auxiliary, serving
from clue_ft.plugins.loading import NO_OBJECTS
from clue_ft.plugins.plugin import Plugin, Plugins, check_signature, is_code, parameters_of
from clue_ft.plugins.sections import arguments_of
from clue_ft.plugins.traits import traits_of
from clue_ft.training.distributed import Distributed
from clue_ft.training.predictor import Predictor
from clue_ft.training.seeds import seed_everything
from clue_ft.utils.errors import UserError, is_out_of_memory, unexpected, unknown
from clue_ft.utils.files import digest

log = logging.getLogger(__name__)


def load_head(config: Config, checkpoint: Path, example: Example, plugins: Plugins = NO_OBJECTS) -> Head:
    """Needs no weights. `example` is any of those that the head will be given."""
    head = _make_head(config.head, plugins)
    check_gives_answers(config, traits_of(head))
    check_head_fits(config, traits_of(head))  # again, since a function may have made it
    backbone = open_backbone(
        checkpoint, config.model, config.data.to_simplified, config.train.unpad, head.reads_plain_text
    )
    max_length = min(config.data.max_length, position_limit(backbone.config) or config.data.max_length)
    if max_length < config.data.max_length:
        log.warning("Using data.max_length=%d, since the model has no more positions.", max_length)
    head.attach(backbone, max_length, config.task.labels)
    if not head.supports(example):
        raise UserError(f"head={head_name(config)} cannot do {config.task.name}. Leave `head` to the task.")
    backbone.gives_mask = traits_of(head).uses_mask
    return head


def load_task_model(
    config: Config,
    checkpoint: Path,
    example: Example,
    plugins: Plugins,
    trained: bool,
    shares_with: TaskModel | None = None,
) -> TaskModel:
    """`trained` says that the checkpoint is this config's own result, and so must hold all of the head's weights."""
    head = load_head(config, checkpoint, example, plugins)
    head.backbone.shares_with = shares_with.backbone if shares_with else None
    seed_everything(config.seed)
    layers = [head_name(config), config.head.get("pooling"), config.head.get("module", {}).get(TARGET)]
    model = TaskModel(head, identity=digest([layers, config.task.labels]))
    model.load_added_weights(checkpoint, required=trained)
    return model


@torch.inference_mode(False)  # a caller may be in it, and the backbone checks its gradients
def load_predictor(
    config: Config,
    checkpoint: Path,
    example: Example,
    distributed: Distributed,
    plugins: Plugins = NO_OBJECTS,
    trained: bool = False,
) -> Predictor:
    return _on_device(config, load_task_model(config, checkpoint, example, plugins, trained), distributed)


@torch.inference_mode(False)
def load_predictors(config: Config, inputs: Inputs, distributed: Distributed) -> dict[str, Predictor]:
    """For the run's own task and each auxiliary one, by name. All of them run on the first one's encoder."""
    own = load_task_model(config, inputs.checkpoint, inputs.example, inputs.plugins, trained=False)
    models = {config.task.name: own}
    encoder = _outline(own)
    for name, other in inputs.auxiliary.items():
        with about_auxiliary(name):
            settings = serving(config, other.config)
            models[name] = load_task_model(settings, inputs.checkpoint, other.example, other.plugins, False, own)
            if _outline(own) != encoder:
                raise UserError(
                    f"head={head_name(settings)} resizes, replaces or freezes weights of the encoder, which all tasks "
                    "share. Leave that to the run, as with model.add_tokens or train.freeze."
                )
        gc.collect()  # of the encoder that came with its head
    return {name: _on_device(config, model, distributed) for name, model in models.items()}


def _outline(model: TaskModel) -> list[object]:
    return [(id(weight), weight.shape, weight.requires_grad) for weight in model.module.parameters()]


def _on_device(config: Config, model: TaskModel, distributed: Distributed) -> Predictor:
    backbone, sharded = model.backbone, config.train.shard and distributed.world_size > 1
    if sharded:  # it reaches the devices in shards. An encoder's own path calls no layer as a whole, which FSDP needs.
        backbone.unpadded &= backbone.is_decoder
    else:
        _move(model.module, distributed.device)
    if (distributed.device.type, distributed.precision) != ("cpu", "fp32"):  # which loading has checked
        autocast = distributed.accelerator.autocast
        backbone.verify_apart(distributed.device, autocast) if sharded else backbone.verify(autocast)
    backbone.optimize(config.train.compile, config.train.activation_checkpointing, config.train.cuda_graphs)
    return Predictor(model, distributed, config.train.max_tokens, sharded)


def _move(module: torch.nn.Module, device: torch.device) -> None:
    try:
        module.to(device)
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise UserError(
            "The model's weights do not fit on the GPU. Spread them over several, as with train.shard=true "
            "train.processes=4, or use a smaller model."
        ) from None


def _make_head(settings: dict[str, Any], plugins: Plugins) -> Head:
    name, arguments = settings["name"], {key: value for key, value in arguments_of(settings).items() if key != "name"}
    if "head.module" in plugins:
        arguments["module"] = plugins["head.module"].partial()
        check_signature("head.module", arguments["module"], "(hidden_size, num_labels)", 1, 1)
    if "head" in plugins:
        return _make_users_head(plugins["head"], HEADS.get(name), arguments)
    if name not in HEADS:  # in a saved config
        raise unknown("head", name, HEADS)
    return Plugin("head", HEADS[name], "", arguments).build()


def _make_users_head(plugin: Plugin, replaced: type[Head] | None, arguments: dict[str, Any]) -> Head:
    """The config also holds the task's settings for the built-in head. They reach a subclass of that head."""
    accepted = parameters_of(plugin.target) if is_code(plugin.target) else []
    inherited = {
        key: arguments[key] for key in parameters_of(replaced) or () if key in arguments and key not in (accepted or ())
    }
    passed = {key: arguments[key] for key in plugin.arguments if key in arguments and key not in inherited}
    head = replace(plugin, arguments=passed).build()
    if not isinstance(head, Head):
        raise unexpected("head", "an instance of a subclass of clue_ft.Head", head)
    for key, value in inherited.items():
        if replaced and isinstance(head, replaced):
            setattr(head, key, value)
        elif value != getattr(replaced, key):
            log.warning("head.%s is not used by %s.", key, type(head).__name__)
    return head
