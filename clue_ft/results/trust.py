"""Opening a finished run to predict with it. Nothing that it names is imported unless the user trusts it."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from clue_ft.backbones.checkpoint import code_fingerprint, locate
from clue_ft.config.schema import READER, TARGET, Config, ModelConfig, TaskConfig
from clue_ft.data.readers.plugin import attach
from clue_ft.plugins.fingerprint import object_fingerprint
from clue_ft.plugins.loading import NO_OBJECTS, load_plugins
from clue_ft.plugins.plugin import Plugin, Plugins
from clue_ft.plugins.sections import plugin_settings
from clue_ft.results.folder import RunFolder
from clue_ft.results.result import read_result
from clue_ft.results.sources import Sources
from clue_ft.utils.errors import UserError

MODEL_KEYS = ("head", "head.module")  # a loss, a metric or a method is not needed to predict


class Trust(NamedTuple):
    granted: bool
    switch: str  # how the user would grant it, for the message


def remote_code_trust(model: ModelConfig) -> Trust:
    return Trust(model.trust_remote_code, "model.trust_remote_code=true")


class SavedRun(NamedTuple):
    config: Config  # with its own weights as the model
    plugins: Plugins
    is_edited: bool  # whether its head's code, or a file that its plug-ins read, has changed since it trained


def open_for_inference(folder: RunFolder, trust: Trust, objects: Plugins = NO_OBJECTS) -> SavedRun:
    config = folder.config()
    if not read_result(folder).head_traits.predicts:
        raise UserError(f"{folder.path} only pretrained its encoder, and predicts nothing. Use it as a model.path.")
    require_trust(folder, trust)
    for key, section in _model_plugins(config).items():
        _require_in_reach(folder.path, key, section, objects)
    config = with_weights(config, folder.weights())
    config.model.trust_remote_code &= trust.granted
    config.train.shard = False
    plugins = load_plugins(config, objects, MODEL_KEYS)
    return SavedRun(config, plugins, _is_edited(folder, plugins))


def trust_reader(task: TaskConfig, trust: Trust, objects: Plugins = NO_OBJECTS) -> bool:
    """Imports a saved task's reader, if it has one. Returns whether its code has changed since the run."""
    section = task.reader_plugin.section
    if not section:
        return False
    if not trust.granted:
        raise UserError(
            f"The run reads files with its own code: {section[TARGET]}. If you trust it, add {trust.switch}."
        )
    _require_in_reach("The run", READER, section, objects)
    plugin = load_plugins(Config(task=task), objects)[READER]
    attach(task, plugin)
    return plugin.fingerprint != task.reader_plugin.code


def _require_in_reach(run: object, key: str, section: dict[str, Any], objects: Plugins) -> None:
    top, *rest = str(section[TARGET]).split(".")
    in_reach = all(map(str.isidentifier, rest)) and (top != "__main__" or hasattr(sys.modules[top], rest[0]))
    if key not in objects and not in_reach:
        raise UserError(
            f"{run} needs {section[TARGET]}, which it got from a script or a notebook. Make the same "
            "`finetune` call again: it returns this run at once, ready to predict."
        )


def with_weights(config: Config, weights: Path) -> Config:
    """A run's config, with what it saved as the model."""
    words = bool(config.model.words)  # a run from before the key read characters
    # The weights were trained with this very tokenizer, whatever the checks of a checkpoint would say of it.
    return replace(config, model=replace(config.model, path=str(weights), tokenizer=None, words=words, as_is=True))


def require_trust(folder: RunFolder, trust: Trust) -> None:
    """Refuse a run that cannot predict without code of its own, unless it is trusted."""
    _require(trust, folder, [section[TARGET] for section in _model_plugins(folder.config()).values()])
    weights_of(folder, trust)


def locate_model(model: ModelConfig, weights: bool = True) -> Path:
    """`model.path` may also be a finished run."""
    folder = RunFolder(Path(model.path).expanduser())
    if folder.config_file.is_file() and not (folder.path / "config.json").is_file():
        model = replace(model, path=str(weights_of(RunFolder.open(folder.path), remote_code_trust(model))))
    return locate(model, weights)


def weights_of(folder: RunFolder, trust: Trust) -> Path:
    """A model that trained with its checkpoint's own code would give other answers in the stock class."""
    weights = folder.weights()
    if code_fingerprint(weights) and folder.config().model.trust_remote_code:
        _require(trust, folder, ["the Python files in its model/ folder"])
    return weights


def _model_plugins(config: Config) -> dict[str, dict[str, Any]]:
    return {key: section for key, section in plugin_settings(config).items() if key in MODEL_KEYS}


def _is_edited(folder: RunFolder, plugins: Plugins) -> bool:
    recorded = read_result(folder).plugins
    if any(recorded.get(key) not in (plugin.fingerprint, *_as_object(plugin)) for key, plugin in plugins.items()):
        return True
    sources = Sources.read(folder) if plugins else None
    return bool(sources and any(sources.changed_files(plugins).values()))  # a missing one may have been a method's


def _as_object(plugin: Plugin) -> Iterator[str]:
    """Its fingerprints if `finetune` was given the class itself, bare or in a partial."""
    yield from map(object_fingerprint, (plugin.target, partial(plugin.target, **plugin.arguments)))


def _require(trust: Trust, folder: RunFolder, code: list[str]) -> None:
    if code and not trust.granted:
        raise UserError(f"{folder.path} needs its own code: {', '.join(code)}. If you trust it, add {trust.switch}.")
