"""The stored tensors fill the model that the config describes, hold numbers, and leave no layer over."""

import re
from pathlib import Path
from typing import Any

import psutil
import torch

from clue_ft.backbones.checks import doubt
from clue_ft.config.schema import ModelConfig
from clue_ft.utils.errors import UserError, some
from clue_ft.utils.values import show_bytes

LAYER = re.compile(r"\.(?:layers?|h)\.(\d+)\.")

# A fixed table of sines, which `transformers` computes if it is absent.
_REBUILT = ("roformer", "embed_positions.weight")


def check_memory(folder: Path, settings: ModelConfig, config: Any) -> None:
    """Or the system would kill the process without a word."""
    stored = max(
        sum(file.stat().st_size for file in folder.glob(f"*.{kind}") if file.is_file())
        for kind in ("safetensors", "bin")
    )
    needed = stored * 4 / getattr(getattr(config, "dtype", None), "itemsize", 4)
    if settings.num_layers is None and needed > (memory := psutil.virtual_memory().total):
        raise UserError(
            f"{settings.path} takes {show_bytes(needed)} in fp32, and this machine has {show_bytes(memory)} of memory. "
            "Use a smaller model, or keep fewer layers with model.num_layers."
        )


def fresh_weights(model: Any, report: dict[str, Any]) -> set[str]:
    """The names of those that loading left random. `report` is what `from_pretrained` says of it."""
    names = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    family, table = _REBUILT
    return {name for name in names if not (model.config.model_type == family and name.endswith(table))}


def check_weights(
    model: Any, report: dict[str, Any], folder: Path, settings: ModelConfig, pretrained_head: bool
) -> None:
    fresh = fresh_weights(model, report)
    prefix = "" if model is model.base_model else f"{model.base_model_prefix}."
    random = sorted(name for name in fresh if name.startswith(prefix) and "pooler" not in name)
    if random:
        cure = _cure(model.config, report["unexpected_keys"])
        raise UserError(f"{folder} would leave {len(random)} encoder weights random ({some(random, 2)}). {cure}")
    if pretrained_head and fresh:
        raise UserError(
            f"{folder} has no pretrained head ({some(sorted(fresh), 2)} missing). Use the task's default head."
        )
    if settings.as_is:
        return
    if settings.num_layers is None:
        _check_depth(model, report["unexpected_keys"], folder)
    _check_values(model, folder)


def _cure(config: Any, unused: set[str]) -> str:
    if any(".lora_" in name or name.startswith("base_model.model.") for name in unused):
        return "They were saved with a PEFT adapter in place: call merge_and_unload() before saving."
    if config.model_type != "bert" and any(name.startswith("bert.") for name in unused):
        return "The weights are a BERT's: set model.type=bert."
    example = f", which have names such as {min(unused)}" if unused else ""
    return f"Check that config.json belongs to these weights{example}."


def _check_depth(model: Any, unused: set[str], folder: Path) -> None:
    """A layer is left over if its weights are named as the model's first layer's are, but for the number."""

    def role(name: str) -> str:
        return LAYER.sub(".", f".{name.removeprefix(f'{model.base_model_prefix}.')}", count=1)

    own = {role(name) for name, _ in model.base_model.named_parameters()}
    left_over = [int(match[1]) for name in unused if (match := LAYER.search(f".{name}")) and role(name) in own]
    if left_over:
        raise doubt(
            f"The weights in {folder} have {max(left_over) + 1} layers, and its config.json says "
            f"{model.config.num_hidden_layers}. Restore the model's own config.json; model.num_layers keeps fewer."
        )


@torch.no_grad()
def _check_values(model: Any, folder: Path) -> None:
    """A downloader that sets the file's size first leaves zeros where it was cut, and safetensors has no checksum."""
    for name, weight in model.named_parameters():
        if weight.numel() and not torch.stack(weight.aminmax()).isfinite().all():
            raise doubt(f"The weights in {folder} hold NaN or infinity, in {name}. Get a sound copy.")
    for name, layer in model.base_model.named_modules():
        if isinstance(layer, torch.nn.Linear) and LAYER.search(f".{name}.") and not layer.weight.any():
            raise doubt(
                f"The weights in {folder} are all zero in {name}, as in an unfinished download. Get a sound copy."
            )
