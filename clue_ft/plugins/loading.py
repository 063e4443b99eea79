"""Loading the plug-ins that a config names, and what they add to a run's name."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from clue_ft.config.schema import TARGET, Config
from clue_ft.plugins.plugin import Plugins, import_plugin, name_of
from clue_ft.plugins.sections import arguments_of, plugin_settings
from clue_ft.utils.files import digest

NO_OBJECTS: Plugins = {}


def load_plugins(config: Config, objects: Plugins = NO_OBJECTS, keys: Sequence[str] | None = None) -> Plugins:
    """Import each plug-in, or only those of `keys`. `objects` are those that `finetune` was given."""
    plugins = {}
    for key, section in plugin_settings(config).items():
        if keys is not None and key not in keys:
            continue
        arguments = arguments_of(section)
        if key in objects and describe_object(objects[key].target)[TARGET] == section[TARGET]:
            bound = describe_object(objects[key].target)  # a partial has these already
            plugins[key] = replace(
                objects[key], arguments={k: v for k, v in arguments.items() if bound.get(k, ...) != v}
            )
        else:
            plugins[key] = import_plugin(key, section[TARGET], arguments)
    return plugins


def plugins_fingerprint(config: Config, plugins: Plugins) -> str:
    """Also covers what hashing the config's keys would miss: the methods' order, and arguments that are null."""
    settings = plugin_settings(config)
    return digest([[key, plugins[key].fingerprint, settings.get(key)] for key in sorted(plugins, key=_order)])


def describe_object(target: Any) -> dict[str, Any]:
    """The config section for an object. Its `_target_` ends in (...) if the section alone cannot rebuild it."""
    keywords = target.keywords if isinstance(target, partial) else {}
    plain = {name: as_plain(value) for name, value in keywords.items() if is_plain(value)}
    code = target.func if isinstance(target, partial) else target
    whole = hasattr(code, "__qualname__") and len(plain) == len(keywords) and not getattr(target, "args", ())
    return {TARGET: name_of(target) + ("" if whole else "(...)"), **plain}


def is_plain(value: Any) -> bool:
    try:
        as_plain(value)
    except TypeError:
        return False
    return True


def as_plain(value: Any) -> Any:
    """As a config holds it. Raises TypeError for anything but JSON values, paths and NumPy's numbers."""
    return json.loads(
        json.dumps(value, default=lambda item: item.item() if isinstance(item, np.generic) else os.fspath(item))
    )


def _order(key: str) -> str:
    """Sorting by this keeps the methods in their given order, which affects the result."""
    return "methods" if key.startswith("methods.") else key
