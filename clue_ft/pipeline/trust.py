"""Opening a finished run to predict with it. Nothing that it names is imported unless the user trusts it."""

import logging
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from clue_ft.backbones.checkpoint import code_fingerprint
from clue_ft.config.components import component_settings
from clue_ft.config.schema import Config, ModelConfig
from clue_ft.pipeline.plugins import NO_OBJECTS, load_plugins
from clue_ft.results.folder import RunFolder
from clue_ft.utils.errors import UserError
from clue_ft.utils.fingerprint import object_fingerprint
from clue_ft.utils.plugins import TARGET, Plugin, Plugins

_MODEL_KEYS = ("head", "head.module")  # a loss, a metric or a method is not needed to predict

log = logging.getLogger(__name__)


class Trust(NamedTuple):
    granted: bool
    switch: str  # how the user would grant it, for the message


def remote_code_trust(model: ModelConfig) -> Trust:
    return Trust(model.trust_remote_code, "model.trust_remote_code=true")


class SavedRun(NamedTuple):
    config: Config  # with its own weights as the model
    plugins: Plugins


def open_for_inference(folder: RunFolder, trust: Trust, objects: Plugins = NO_OBJECTS) -> SavedRun:
    config = folder.config()
    if config.head["name"] == "mlm":
        raise UserError(f"{folder.path} only pretrained its encoder, and predicts nothing. Use it as a model.path.")
    require_trust(folder, trust)
    for key, section in _model_components(config).items():
        top, *rest = str(section[TARGET]).split(".")
        in_reach = all(map(str.isidentifier, rest)) and (top != "__main__" or hasattr(sys.modules[top], rest[0]))
        if key not in objects and not in_reach:
            raise UserError(
                f"{folder.path} needs {section[TARGET]}, which it got from a script or a notebook. Make the same "
                "`finetune` call again: it returns this run at once, ready to predict."
            )
    config.model = replace(
        config.model,
        path=str(folder.weights()),
        tokenizer=None,
        trust_remote_code=config.model.trust_remote_code and trust.granted,
        words=bool(config.model.words),  # a run from before the key read characters
    )
    config.train.shard = False
    plugins, recorded = load_plugins(config, objects, _MODEL_KEYS), folder.result().get("plugins", {})
    for key, plugin in plugins.items():
        if recorded.get(key) not in (plugin.fingerprint, *_as_object(plugin)):
            log.warning("%s has changed since %s was trained, so its predictions may differ.", key, folder.path.name)
    return SavedRun(config, plugins)


def require_trust(folder: RunFolder, trust: Trust) -> None:
    """Refuse a run that cannot predict without code of its own, unless it is trusted."""
    _require(trust, folder, [section[TARGET] for section in _model_components(folder.config()).values()])
    weights_of(folder, trust)


def weights_of(folder: RunFolder, trust: Trust) -> Path:
    """A model that trained with its checkpoint's own code would give other answers in the stock class."""
    weights = folder.weights()
    if code_fingerprint(weights) and folder.config().model.trust_remote_code:
        _require(trust, folder, ["the Python files in its model/ folder"])
    return weights


def _model_components(config: Config) -> dict[str, dict[str, Any]]:
    return {key: section for key, section in component_settings(config).items() if key in _MODEL_KEYS}


def _as_object(plugin: Plugin) -> Iterator[str]:
    """Its fingerprints if `finetune` was given the class itself, bare or in a partial."""
    yield from map(object_fingerprint, (plugin.target, partial(plugin.target, **plugin.arguments)))


def _require(trust: Trust, folder: RunFolder, code: list[str]) -> None:
    if code and not trust.granted:
        raise UserError(f"{folder.path} needs its own code: {', '.join(code)}. If you trust it, add {trust.switch}.")
