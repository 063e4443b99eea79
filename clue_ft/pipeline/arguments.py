"""From the keyword arguments of `finetune` to a Config, and to the objects among them."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from clue_ft.config import catalog
from clue_ft.config.keys import PER_TASK, is_known, is_plugin_key, unknown_key
from clue_ft.config.overrides import quoted
from clue_ft.config.schema import LIST_KEYS, NAMED_PLUGINS, SINGLE_PLUGINS, TARGET, Config
from clue_ft.config.serialization import as_literal
from clue_ft.data.in_memory import save_values
from clue_ft.pipeline.configure import configure
from clue_ft.plugins.loading import as_plain, describe_object, is_plain
from clue_ft.plugins.plugin import Plugins, from_object, import_plugin
from clue_ft.utils.errors import UserError, unexpected

_SECTION = rf"{'|'.join(SINGLE_PLUGINS)}|head|head\.module|task\.reader|({'|'.join(NAMED_PLUGINS)})\.[^.]+"
_PLUGIN = re.compile(rf"(per_task\.[^.]+\.)?({_SECTION})")


def configure_from(
    task: str | Mapping[str, Any], model: Any, overrides: Mapping[str, Any], data: Mapping[str, Any]
) -> tuple[Config, Plugins]:
    """`data` has each split's examples, or None."""
    settings: dict[str, Any] = {"task": task}
    if isinstance(task, Mapping):  # its keys, for a built-in task that `name` picks or else for one's own
        settings = {"task": task["name"] if task.get("name") in catalog.options("task") else "custom"}
        settings |= {f"task.{key}": value for key, value in task.items()}
    if isinstance(model, Mapping) or _is_a_name(model):
        settings["model"] = model
    elif model is not None:
        settings["model.path"] = model
    words, sections, objects = [], [], {}
    for key, value in _with_data_as_files(dict(_leaves(settings | dict(overrides))), data).items():
        owner = key.removesuffix(f".{TARGET}")
        if owner != key and isinstance(value, str) and value.startswith("__main__."):  # workers have another __main__
            value = import_plugin(owner, value, {}).target
        if _PLUGIN.fullmatch(owner) and not is_plain(value):
            objects[owner] = from_object(owner, value, {})
            sections.append(_nested(owner, describe_object(value)))
        elif is_plugin_key(key):
            if not is_plain(value):
                raise unexpected(key, "a number, text, a list or a dict (bind others with functools.partial)", value)
            sections.append(_nested(key, as_plain(value)))
        elif key in NAMED_PLUGINS and value is not None:
            raise unexpected(key, "a dict from names to plug-ins", value)
        elif key not in NAMED_PLUGINS:
            words.append(f"{key}={_as_word(key, value)}")
    return configure(*words, settings=sections, objects=objects), objects


def _with_data_as_files(settings: dict[str, Any], data: Mapping[str, Any]) -> dict[str, Any]:
    """A table is also taken where a file's name was meant."""
    folder = Path(settings.get("output_dir", Config.output_dir)).expanduser() / ".data"
    for split, values in data.items():
        key = f"data.{split}_file"
        if values is not None and settings.get(key) is not None:
            raise UserError(f"Both {split}_data and {key} are given. Keep one.")
        if values is None and _is_table(settings.get(key)):
            values = settings[key]
        if values is not None:
            is_file = isinstance(values, str | os.PathLike)
            settings[key] = values if is_file else save_values(f"{split}_data", values, folder)
    for key, values in settings.items():
        if PER_TASK.match(key) and key.endswith("_file") and _is_table(values):
            settings[key] = save_values(key.rpartition(".")[2], values, folder)
    return settings


def _is_table(value: Any) -> bool:
    return hasattr(value, "columns") or hasattr(value, "features")


def _leaves(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted keys with their values. A dict that is a plug-in's argument stays whole."""
    for name, value in settings.items():
        key = prefix + name.replace("__", ".")
        is_argument = _PLUGIN.fullmatch(key.rpartition(".")[0]) and not _PLUGIN.fullmatch(key)
        if isinstance(value, Mapping) and not is_argument:
            yield from _leaves(value, f"{key}.")
        else:
            yield key, value


def _nested(key: str, value: Any) -> dict[str, Any]:
    for name in reversed(key.split(".")):
        value = {name: value}
    return value


def _is_a_name(model: object) -> bool:
    """Also a mistyped one, which should get a suggestion and not be looked for on the hub."""
    return isinstance(model, str) and (
        model in catalog.options("model") or not ("/" in model or Path(model).expanduser().exists())
    )


def _as_word(key: str, value: Any) -> str:
    """Text is quoted, so that a comma, `null` or ${...} in it means nothing to Hydra."""
    if isinstance(value, str | os.PathLike):
        return quoted(as_literal(os.fspath(value)))
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(value, list | tuple):
        if not is_known(key):
            raise unknown_key(key)
        setting = PER_TASK.sub("", key)
        if not setting.startswith("task.") and setting not in LIST_KEYS:
            raise UserError(f"{key} takes one value. Call finetune once for each.")
        return f"[{','.join(_as_word(key, item) for item in value)}]"
    if callable(value):
        if not is_known(key):
            raise unknown_key(key)
        raise UserError(
            f"{key} takes no function or class. Those go in loss, optimizer, schedule, metrics, methods, head or "
            "task.reader."
        )
    return "null" if value is None else str(value)
