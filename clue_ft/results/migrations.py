"""What earlier releases stored, upgraded as it is read. The files themselves are never rewritten.

| Layout | Written by | Known by | Differs from the next in |
|---|---|---|---|
| 1 | early 0.1.0 | no `components` in a checkpoint | the names of a checkpoint's tensors, and no precision in it |
| 2 | 0.1.0 | no sources.json | no traits; leak hashes in model/; every weight in a plug-in's checkpoints |
| 3 | 0.2.0 | | |

A checkpoint carries the number from layout 3 on. result.json still says format 1, since every release can read it.
"""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from clue_ft.config.schema import Config
from clue_ft.plugins.fingerprint import words_behind
from clue_ft.plugins.plugin import Plugin, Plugins, name_of
from clue_ft.plugins.source_code import package_fingerprint
from clue_ft.plugins.traits import HeadTraits, traits_of

LAYOUT = 3
UNRECORDED = "unrecorded"  # the precision of a checkpoint of layout 1, in which `auto` was fp32 on any CPU

# What readers need to know of the heads that wrote no traits.
_HEAD_TRAITS = {
    "mlm": HeadTraits(predicts=False, needs="masked_lm"),
    "cloze": HeadTraits(needs="masked_lm", zero_shot=True),
    "prompt": HeadTraits(needs="masked_lm", zero_shot=True),
    "likelihood": HeadTraits(needs="decoder", zero_shot=True),
    "generate": HeadTraits(needs="decoder", zero_shot=True),
}
_IGNORED_HYDRA_FLAGS = ("_partial_", "_recursive_", "_convert_")

# Where 0.1.0 computed the last layer at the head's positions alone, and the names by which code reaches that encoder.
_PRUNED_FAMILIES = ("albert", "bert", "electra", "ernie", "roberta", "xlm-roberta")
_POOLED_HEADS = ("choice", "classification", "multilabel", "regression")
_TO_THE_ENCODER = {*_PRUNED_FAMILIES, "base_model", "getattr", "get_submodule", "_modules"}
_TO_THE_ENCODER |= {"children", "named_children", "modules", "named_modules"}


def upgrade_result(stored: dict[str, Any]) -> dict[str, Any]:
    traits = _HEAD_TRAITS.get(str(stored.get("head")), HeadTraits())
    return {"head_traits": vars(traits)} | stored


def upgrade_config(config: Config) -> Config:
    config.task.answer = upgrade_answer(config.task.reader, config.task.answer)
    for section in (config.head, config.head.get("module") or {}):
        for flag in _IGNORED_HYDRA_FLAGS:
            section.pop(flag, None)
    return config


def upgrade_answer(reader: Any, answer: str) -> str:
    """Before layout 3, a task with SQuAD's reader did not have to say that its answers are text."""
    return "text" if reader == "squad" else answer


def upgrade_checkpoint(values: dict[str, Any], tensors: dict[str, Any]) -> dict[str, Any]:
    """Take the optimizer's and the methods' state out of the tensors of layout 1, and complete its counters.

    It named AdamW's tensors `exp_avg/PARAMETER` and so on, and EMA's `average:PARAMETER`.
    """
    values.setdefault("elapsed", values["seconds"])
    moments: dict[str, dict[str, Any]] = defaultdict(dict)
    averages = {}
    for key in list(tensors):
        if "/" in key:
            part, name = key.split("/", 1)
            moments[name][part] = tensors.pop(key)
        elif key.startswith("average:"):
            averages[key.removeprefix("average:")] = tensors.pop(key)
    return {"optimizer": {"state_by_name": dict(moments)}, "methods": [{"train.ema": averages} if averages else {}]}


def checkpoint_precision(values: dict[str, Any]) -> tuple[str, bool]:
    """The precision that a checkpoint trained in last, and whether it was emulated."""
    if "precisions" not in values:
        return UNRECORDED, False
    _, precision = values["precisions"][-1]
    return precision, values["emulated"]


def methods_given_zeros(config: Config, plugins: Plugins, head: HeadTraits, checkpoint: Path) -> list[str]:
    """The keys of the methods that may have read zeros under 0.1.0, at the positions that the head does not read."""
    methods = [plugin for key, plugin in plugins.items() if key.startswith("methods.")]
    is_stock = config.head.get("pooling", "cls") == "cls" and not plugins.keys() & {"head", "head.module"}
    reads_few_positions = head.needs == "masked_lm" or (is_stock and config.head["name"] in _POOLED_HEADS)
    if not (methods and reads_few_positions and config.train.unpad):
        return []
    family = config.model.type or json.loads((checkpoint / "config.json").read_bytes()).get("model_type")
    return [method.key for method in methods if family in _PRUNED_FAMILIES and _may_read_last_layer(method)]


def _may_read_last_layer(method: Plugin) -> bool:
    """By calling the encoder on a batch's inputs, or by a hook on the pooler."""
    if package_fingerprint(name_of(method.target)):  # installed, so its code is not followed
        return traits_of(method.target).calls_model_freely
    words = words_behind(method.target)
    calls_encoder = "inputs" in words and bool(words & _TO_THE_ENCODER)
    return calls_encoder or ("pooler" in words and any(word.startswith("register_forward") for word in words))


def leak_record_in(model: Path) -> Path:
    """Where trained_on.npy lay before layout 3."""
    return model / "trained_on.npy"
