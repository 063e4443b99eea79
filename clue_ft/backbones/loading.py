"""Loading a checkpoint into a stock `transformers` class."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from clue_ft.backbones.base import mark_pretrained
from clue_ft.backbones.checks.weights import check_memory, check_weights, fresh_weights
from clue_ft.backbones.new_tokens import embed_tokens
from clue_ft.backbones.quiet import quiet_transformers
from clue_ft.config.schema import ModelConfig
from clue_ft.utils.errors import UserError, first_line, unknown


@quiet_transformers()
def load_config(folder: Path, settings: ModelConfig) -> Any:
    if settings.type and settings.type not in transformers.CONFIG_MAPPING:
        raise unknown("model.type", settings.type, transformers.CONFIG_MAPPING.keys())
    try:
        if settings.type:
            values = json.loads((folder / "config.json").read_bytes()) | {"model_type": settings.type}
            config = transformers.AutoConfig.for_model(**values)
        else:
            config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=settings.trust_remote_code)
    except Exception as error:  # anything from a JSON error to a failed validation of one field
        if "trust_remote_code" in str(error):
            raise UserError(
                f"{settings.path} needs its own Python code to load. If you trust it, set model.trust_remote_code=true."
            ) from error
        raise UserError(f"Cannot load {folder / 'config.json'}: {first_line(error)}") from error
    if settings.num_layers is not None:
        if settings.num_layers > config.num_hidden_layers:
            raise UserError(
                f"model.num_layers={settings.num_layers}, but {settings.path} has {config.num_hidden_layers}."
            )
        config.num_hidden_layers = settings.num_layers
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[: settings.num_layers]
    if settings.dropout is not None:
        for name, value in config.to_dict().items():
            if ("dropout" in name or name.endswith("pdrop")) and type(value) in (int, float):
                setattr(config, name, float(settings.dropout))
    return config


def is_decoder(config: Any) -> bool:
    """BERT and XLNet have causal classes too. A checkpoint with code of its own is known by its architecture."""
    if config.model_type in (*modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES, "xlnet"):
        return False
    is_named = any(name.endswith("ForCausalLM") for name in config.architectures or ())
    return is_named or config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES


def first_position(config: Any) -> int:
    """RoBERTa's families number positions from just after the padding token."""
    return config.pad_token_id + 1 if config.model_type in ("roberta", "xlm-roberta") else 0


def position_limit(config: Any) -> int | None:
    positions = getattr(config, "max_position_embeddings", -1)
    return None if positions < 0 else positions - first_position(config)


@quiet_transformers()
def load_model(
    folder: Path,
    settings: ModelConfig,
    config: Any,
    auto_class: Any,
    labels: Sequence[str],
    pretrained_head: bool,
    new_tokens: dict[int, list[int]],
) -> Any:
    """`labels` names the head's outputs, where it has named ones. New weights come from torch's global seed."""
    check_memory(folder, settings, config)
    relabelled = bool(labels) and list(config.id2label.values()) != list(labels)
    if labels:
        config.id2label = dict(enumerate(labels))
        config.label2id = {label: index for index, label in enumerate(labels)}
    try:
        model, report = auto_class.from_pretrained(
            folder,
            config=config,
            dtype=torch.float32,  # or a half-precision checkpoint would be trained in half precision
            use_kernels=False,  # or `transformers` may fetch code from the hub and run it in place of its own
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            trust_remote_code=settings.trust_remote_code,
        )
    except Exception as error:  # each weight format fails in its own way
        if "Unrecognized configuration class" in str(error):
            raise UserError(
                f"`transformers` has no {auto_class.__name__} for a {config.model_type} model, which this head needs. "
                "Use another model, or for one answer a text, head.pooling=mean."
            ) from error
        raise UserError(
            f"Cannot load the weights in {folder}: {first_line(error)}\n"
            "If their file is damaged or cut short, download or copy it again."
        ) from error

    check_weights(model, report, folder, settings, pretrained_head)
    fresh = fresh_weights(model, report)
    if relabelled and model is not model.base_model:
        fresh |= _reset_classifier(model, fresh)
    embed_tokens(model, new_tokens)
    mark_pretrained(parameter for name, parameter in model.named_parameters() if name not in fresh)
    for parameter in model.parameters():
        parameter.data = parameter.data.contiguous()  # some checkpoints hold views, which safetensors cannot save
        # With this mark, a method that re-initializes a layer by the model's `_init_weights` would change nothing.
        vars(parameter).pop("_is_hf_initialized", None)
    return model


def _reset_classifier(model: Any, fresh: set[str]) -> set[str]:
    """Draw the last layer anew, and return its weights' names. Another task's may fit in shape and not in meaning."""
    name, layer = [item for item in model.named_modules() if isinstance(item[1], torch.nn.Linear)][-1]
    if f"{name}.weight" not in fresh:
        torch.nn.init.normal_(layer.weight, std=model.config.initializer_range)
        if layer.bias is not None:
            torch.nn.init.zeros_(layer.bias)
    return {f"{name}.weight", f"{name}.bias"}
