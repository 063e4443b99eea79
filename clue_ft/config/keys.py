"""Unknown keys: finding them, and guessing what was meant."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, fields, is_dataclass
from functools import cache
from typing import Any, get_origin

from omegaconf import DictConfig, OmegaConf

from clue_ft.config import catalog
from clue_ft.config.schema import NAMED_PLUGINS, READER, SINGLE_PLUGINS, TARGET, Columns, Config
from clue_ft.utils.errors import UserError, nearest
from clue_ft.utils.values import flatten

GROUPS = ("task", "model", "head", "tracker", "experiment")
PER_TASK = re.compile(r"^per_task\.[^.]+\.")  # what a key for one task begins with

# What other libraries call our keys.
_SYNONYMS = {
    "train.lr": "learning_rate",
    "train.head_lr": "classifier_lr crf_lr",
    "model.add_tokens": "added_tokens new_tokens",
    "train.epochs": "num_epochs num_train_epochs max_epochs n_epochs",
    "train.max_steps": "steps",
    "train.batch_size": "bs train_batch_size per_device_train_batch_size",
    "train.precision": "fp16 bf16 amp mixed_precision dtype",
    "train.patience": "early_stop early_stopping early_stopping_patience",
    "train.schedule": "lr_schedule lr_scheduler lr_scheduler_type",
    "train.warmup": "warmup_ratio warmup_steps warmup_proportion",
    "train.max_tokens": "gradient_accumulation gradient_accumulation_steps grad_accum",
    "train.max_grad_norm": "clip grad_clip gradient_clipping",
    "train.activation_checkpointing": "gradient_checkpointing",
    "train.eval_every": "eval_steps",
    "train.save_every": "save_steps",
    "train.log_every": "logging_steps",
    "train.freeze": "freeze_layers frozen_layers",
    "train.auxiliary": "aux aux_tasks auxiliary_tasks helpers multitask multi_task tasks",
    "data.unlabeled_file": "unlabeled unlabelled unlabeled_data unlabelled_file",
    "data.train_file": "train_data",
    "tune.budget": "time_limit timeout time_budget max_time",
    "data.max_length": "max_len max_seq_len max_seq_length",
    "model.path": "model_name_or_path",
    "loss._target_": "loss loss_fn criterion",
    "task.reader._target_": "reader loader dataset",
    "optimizer._target_": "optim optimizer",
    "methods.NAME._target_": "callback callbacks",
}
_TYPO = 0.75  # the least similarity of a mistyped key to the right one


def is_known(key: str) -> bool:
    """Also any key below a section that has no fixed keys, such as `task.fields`."""
    key = PER_TASK.sub("", key.lstrip("+"))
    return key in _known_keys() or key.startswith((*_open_sections(Config), f"{READER}."))


def is_plugin_key(key: str) -> bool:
    """Whether the key lies in a plug-in's section. Those are not in the schema, so Hydra would want a `+`."""
    key = PER_TASK.sub("", key)
    return key.startswith(tuple(f"{section}." for section in (*SINGLE_PLUGINS, *NAMED_PLUGINS, "head", READER)))


def _known_keys() -> list[str]:
    return [
        *flatten(asdict(Config())),
        *GROUPS,
        *heads_by_key(),
        *(f"{name}.{TARGET}" for name in (*SINGLE_PLUGINS, "head", READER)),
    ]


def _open_sections(schema: Any, prefix: str = "") -> tuple[str, ...]:
    sections: tuple[str, ...] = ()
    for known in fields(schema):
        if is_dataclass(known.type):
            sections += _open_sections(known.type, f"{prefix}{known.name}.")
        elif get_origin(known.type) is dict and known.name != "head":
            sections += (f"{prefix}{known.name}.",)
    return sections


def unknown_key(key: str) -> UserError:
    """Guess only from a synonym, the same name in another section, or a near spelling. A wrong guess misleads."""
    if heads := heads_by_key().get(key):
        return UserError(f"{key} is a key of another head. Set head={' or head='.join(heads)}.")
    keys = _known_keys()
    name = key.rpartition(".")[2]
    guesses = [known for known, others in _SYNONYMS.items() if name in others.split()]
    guesses = guesses or [known for known in keys if known.rpartition(".")[2] == name and name != TARGET]
    guesses = guesses or [known for known in keys if sorted(known) == sorted(key)]  # two letters swapped
    guess = " or ".join(guesses) or nearest(key, keys, _TYPO)
    hint = f"Did you mean {guess}?" if guess else "Add --cfg to the command to list the keys."
    return UserError(f"There is no key {key!r}. {hint}")


def check_keys(composed: DictConfig) -> None:
    """Hydra's `+` adds any key, which nothing would read. One that another value refers to, as ${key}, is read."""
    values: Any = OmegaConf.to_container(composed)
    referred = set(re.findall(r"\$\{([\w.]+)", str(values)))
    added = [*_beyond_schema(Config, values), *_unknown_roles(values)]
    for own in values["per_task"].values():
        added += _beyond_schema(Config, own if isinstance(own, dict) else {})
    for key in added:
        if key not in referred and key in _known_keys() and "." in key:
            section, name = key.split(".", 1)
            raise UserError(f"In a YAML file, write {key} as a nested key: `{section}: {{{name}: ...}}`.")
        if key not in referred:
            raise unknown_key(key)


def check_head_keys(names: set[str], settings: dict[str, Any]) -> None:
    """A built-in head takes the keys of its file in conf/head/. A user's is checked against its signature later."""
    if not settings.get(TARGET):
        for key in sorted(settings.keys() - {TARGET}.union(*map(catalog.load_head_settings, names))):
            raise unknown_key(f"head.{key}")


def _beyond_schema(schema: Any, values: dict[str, Any], prefix: str = "") -> Iterator[str]:
    types = {known.name: known.type for known in fields(schema)}
    for name, value in values.items():
        if name not in types:
            yield from flatten({name: value}, prefix) or [f"{prefix}{name}"]
        elif is_dataclass(types[name]) and isinstance(value, dict):
            yield from _beyond_schema(types[name], value, f"{prefix}{name}.")


def _unknown_roles(values: dict[str, Any]) -> list[str]:
    roles = {"tokens", *asdict(Columns())}
    return [f"task.fields.{role}" for role in values["task"]["fields"] if role not in roles]


@cache
def heads_by_key() -> dict[str, list[str]]:
    heads = defaultdict(list)
    for head in catalog.options("head"):
        for key in catalog.load_head_settings(head):
            heads[f"head.{key}"].append(head)
    return heads
