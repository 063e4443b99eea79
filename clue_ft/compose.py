"""From `key=value` words to a checked Config, through Hydra."""

import difflib
import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any, cast

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from clue_ft import catalog
from clue_ft.config import AUTO, LIST_KEYS, PATH_KEYS, Config, SweepConfig, TuneConfig, as_literal, flatten, validate
from clue_ft.data.own import describe, with_columns
from clue_ft.data.sources import BUNDLED
from clue_ft.errors import UserError, first_line, unknown

_GROUPS = ("task", "model", "head", "tracker", "experiment")

log = logging.getLogger(__name__)


@contextmanager
def hydra_session() -> Iterator[None]:
    """Starts Hydra on conf/ and experiments/, and puts its errors in the user's terms."""
    ConfigStore.instance().store(name="schema", node=_schema())
    _store_experiments()
    callers_own = GlobalHydra.instance().hydra  # a program that calls `finetune` may be a Hydra application itself
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(catalog.CONF), job_name="clue_ft", version_base="1.3"):
            yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise _explain(error) from error
    finally:
        GlobalHydra.instance().hydra = callers_own


@cache
def _schema() -> DictConfig:
    return OmegaConf.structured(Config)


@cache
def _store_experiments() -> None:
    for name in catalog.options("experiment"):
        node = OmegaConf.load(catalog.EXPERIMENTS / f"{name}.yaml")
        ConfigStore.instance().store(group="experiment", name=name, node=node, package="_global_")


def configure(*words: str, settings: Sequence[dict[str, Any]] = ()) -> Config:
    """The config of one run. `settings` are nested values, merged in turn over what the words give."""
    with hydra_session():
        composed = OmegaConf.merge(compose("config", as_overrides(words)), *map(as_literal, settings))
        return to_config(cast(DictConfig, composed))


def as_overrides(words: Sequence[str], config_dir: Path | None = None) -> list[str]:
    """Quotes what Hydra's grammar would refuse or misread, such as Chinese text, ~, brackets and = in a path."""
    overrides = [_quote(word) for word in words]
    if config_dir is not None:
        if not config_dir.is_dir():
            raise UserError(f"--config-dir {config_dir} is not a folder.")
        overrides.append(f"hydra.searchpath=[{quoted(f'file://{config_dir.resolve()}')}]")
    return overrides


def parse(overrides: Sequence[str]) -> list[Override]:
    return OverridesParser.create().parse_overrides(list(overrides))


def is_sweep(overrides: Sequence[str]) -> bool:
    return any(override.is_sweep_override() for override in parse(overrides))


def to_config(composed: DictConfig) -> Config:
    if OmegaConf.is_missing(composed.task, "name"):
        raise UserError(f"Name a task, as in `clue-ft task=cmrc`. The tasks are {', '.join(catalog.options('task'))}.")
    name = composed.task.name
    settings = OmegaConf.merge(composed, *(composed.per_task.get(key, {}) for key in (name, name.replace("/", "__"))))
    config = cast(Config, OmegaConf.to_object(settings))
    _settle_paths(config)
    _settle_task(config)
    validate(config)
    config.data.split = config.task.split_name(config.data.split)
    if config.submit.board:
        catalog.load_board(config.submit.board)  # a mistyped name should not wait for the training
    if config.train.transfer == config.task.name:  # in a sweep over both tasks, the first has no stage before it
        config.train.transfer = None
    if first := config.train.transfer:
        catalog.load_task(first)
    _warn_of_near_misses(config)
    # A run saves its config, which should hold neither a whole study's grid nor a database's password.
    config = replace(
        config,
        per_task={key: own for key, own in config.per_task.items() if key.replace("__", "/") == first},
        tune=TuneConfig(),
        sweep=SweepConfig(config.sweep.keep_weights),
    )
    # A checkpoint in place of the named one must not inherit its name, or its published scores.
    named = catalog.CONF / "model" / f"{config.model.name}.yaml"
    if named.is_file() and yaml.safe_load(named.read_text(encoding="utf-8"))["path"] != config.model.path:
        config.model.name = Path(config.model.path).name
    return config


def _warn_of_near_misses(config: Config) -> None:
    """Not an error, since a sweep may hold a task of the user's own by that name."""
    tasks = [task for task in (config.task.name, config.train.transfer) if task]
    for name in (key.replace("__", "/") for key in config.per_task):
        if name not in (*tasks, *catalog.options("task")) and (near := difflib.get_close_matches(name, tasks, n=1)):
            log.warning("per_task.%s does not apply to %s. Is the name mistyped?", name, near[0])


def _settle_task(config: Config) -> None:
    """After this the task and its head are spelt out, so that a saved config needs neither conf/ nor the train file."""
    task, name = with_columns(config.task, config.data.columns), config.head["name"]
    given = {key: value for key, value in config.head.items() if key != "name"}
    if task.reader == AUTO:
        if not config.data.train_file:
            raise UserError(f"task={task.name} needs your labelled examples: set data.train_file.")
        task, name = describe(task, Path(config.data.train_file), name)
        given = catalog.load_head_settings(name) | given
    own, given = task.heads.get(name, {}), {key: value for key, value in given.items() if value is not None}
    if own.get("name", name) != name:  # the task has another head do this one's work
        config.head = catalog.load_head_settings(own["name"]) | own
        for key in given:
            log.warning("head.%s is not used: for %s, head=%s means head=%s.", key, task.name, name, own["name"])
    elif name == "prompt" and task.answer != "label":
        raise UserError(f"head=prompt cannot do {task.name}. Leave `head` to the task.")
    else:
        config.head = {"name": name} | own | given
    config.task = replace(task, heads={})


def _settle_paths(config: Config) -> None:
    """Absolute paths, so that a saved config means the same from any working directory."""
    for key in PATH_KEYS:
        section, _, name = key.rpartition(".")
        owner = getattr(config, section) if section else config
        value = getattr(owner, name)
        if value is None or value == BUNDLED:
            continue
        path = Path(value).expanduser()
        if key == "output_dir" or key == "submit.output":
            setattr(owner, name, str(path))  # printed often, and never read back
        elif key != "model.path" or path.exists():
            setattr(owner, name, str(path.absolute()))


def _quote(word: str) -> str:
    key, equals, value = word.partition("=")
    if not equals and not word.startswith("~"):
        raise UserError(f"{word!r} is not of the form key=value. If it is part of a path, put the path in quotes.")
    if key.lstrip("+").startswith("per_task."):
        # Hydra's grammar takes no slash in a key with dots, and it wants a plus before a key that is not there yet.
        key = ("" if key.startswith("+") else "++") + key.replace("/", "__")
        word = key + equals + value
    setting = re.sub(r"^\+*(per_task\.[^.]+\.)?", "", key)
    if setting == "head.template" and "{mask}" in value and not value.startswith(("'", '"')):
        pieces = value.split(",")
        pieces = pieces if all("{mask}" in piece for piece in pieces) else [value]
        return f"{key}={','.join(quoted(as_literal(piece)) for piece in pieces)}"
    is_path = key.lstrip("+") in PATH_KEYS and value != "null" and not re.match(r"""['"]|\$\{""", value)
    if not is_path and _parses(word):
        return word
    if setting in LIST_KEYS and re.fullmatch(r"\[[^][]*\]", value):
        items = value[1:-1].split("," if "," in value else "，")  # as a Chinese keyboard types it
        return f"{key}=[{','.join(quoted(as_literal(item.strip())) for item in items)}]"
    # Commas still sweep, unless they lie inside brackets or in the name of something that exists.
    whole = is_path and "," in value and _exists(value)
    pieces = [value] if whole else re.split(r",(?![^(\[]*[)\]])", value)
    word = f"{key}={','.join(map(quoted, pieces))}"
    if not _parses(word):
        raise unknown("key", key, _keys())
    return word


def _exists(value: str) -> bool:
    """Whether the path exists at least as far as its last comma."""
    path = Path(value).expanduser()
    return any("," not in str(path.relative_to(part)) and part.exists() for part in (path, *path.parents))


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _parses(word: str) -> bool:
    try:
        parse([word])
    except OverrideParseException:
        return False
    return True


def _keys() -> list[str]:
    return [*flatten(asdict(Config())), *_GROUPS, *_heads_by_key()]


def _heads_by_key() -> dict[str, list[str]]:
    heads = defaultdict(list)
    for head in catalog.options("head"):
        for key in catalog.load_head_settings(head):
            heads[f"head.{key}"].append(head)
    return heads


def _explain(error: Exception) -> UserError:
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.partition("/")
        if group in _GROUPS:
            hint = " For a hub id or a folder, set model.path." if group == "model" else ""
            return UserError(f"{unknown(group, name, error.options or catalog.options(group))}{hint}")
    if match := re.match(r"Could not override '(.+?)'", str(error)):
        if heads := _heads_by_key().get(match[1]):
            return UserError(f"{match[1]} is a key of another head. Set head={' or head='.join(heads)}.")
        return unknown("key", match[1], _keys())
    cause = error.__cause__ or error.__context__
    return UserError(first_line(error).rstrip(".") + (f": {first_line(cause)}" if cause else "."))
