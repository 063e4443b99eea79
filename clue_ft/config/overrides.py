"""Hydra: starting it on conf/, quoting `key=value` words for its grammar, and explaining its errors."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path

import yaml
from hydra import initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import OmegaConf
from omegaconf.errors import ConfigKeyError, OmegaConfBaseException

from clue_ft.config import catalog
from clue_ft.config.keys import GROUPS, PER_TASK, is_plugin_key, unknown_key
from clue_ft.config.schema import LIST_KEYS, NAMED_PLUGINS, PATH_KEYS, SINGLE_PLUGINS, TARGET, Config
from clue_ft.config.serialization import as_literal, structured
from clue_ft.utils.errors import UserError, first_line, unknown

_SLOT = re.compile(r"\{\w+\}")
_LIST = re.compile(r"\[[^][]*\]")
_MARK_KEYS = ("data.delimiter", "task.separator")  # among whose marks a comma is no sweep


@contextmanager
def hydra_session() -> Iterator[None]:
    """Starts Hydra on conf/ and experiments/, and puts its errors in the user's terms."""
    ConfigStore.instance().store(name="schema", node=structured(Config))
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
def _store_experiments() -> None:
    for name in catalog.options("experiment"):
        node = OmegaConf.load(catalog.EXPERIMENTS / f"{name}.yaml")
        ConfigStore.instance().store(group="experiment", name=name, node=node, package="_global_")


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


def _quote(word: str) -> str:
    key, equals, value = word.partition("=")
    if not equals and not word.startswith("~"):
        raise UserError(f"{word!r} is not of the form key=value. If it is part of a path, put the path in quotes.")
    if key.lstrip("+") == "train.task_weights" and not value.startswith("{"):
        raise UserError(f"{word} names no task. Write train.task_weights={{cmnli:0.5}}.")
    if key.lstrip("+").startswith("per_task.") and not key.isascii():
        raise UserError(f"{key}: a task's name must be in ASCII letters, such as per_task.reviews.")
    if key.lstrip("+").startswith(("per_task.", "train.task_weights", "tune.ideas.")):
        # Hydra's grammar takes no slash in a key with dots, and it wants a plus before a key that is not there yet.
        key = ("" if key.startswith("+") else "++") + key.replace("/", "__")
        word = key + equals + value
    elif is_plugin_key(key.lstrip("+")):
        key = f"++{key.lstrip('+')}"
        word = key + equals + value
    elif key.lstrip("+") in SINGLE_PLUGINS and value == "null":
        return f"++{key.lstrip('+')}.{TARGET}=null"
    elif key.lstrip("+") in (*SINGLE_PLUGINS, *NAMED_PLUGINS) and value.startswith("{"):
        return f"++{word.lstrip('+')}"
    elif key.lstrip("+") in (*SINGLE_PLUGINS, *NAMED_PLUGINS):
        example = f"{key.lstrip('+')}{'.NAME' * (key.lstrip('+') in NAMED_PLUGINS)}.{TARGET}"
        raise UserError(f"{word} names no component. Give an import path, as in {example}=my_ideas.name.")
    setting = PER_TASK.sub("", key.lstrip("+"))
    if setting == "head.template" and (slots := _SLOT.findall(value)) and not value.startswith(("'", '"', "${")):
        pieces, telling = value.split(","), ["{mask}"] if "{mask}" in slots else slots
        pieces = pieces if all(slot in piece for piece in pieces for slot in telling) else [value]
        return f"{key}={','.join(quoted(as_literal(piece)) for piece in pieces)}"
    # One task's range must reach `tune` as text. As a sweep, it would be a dimension for every task.
    is_own_range = setting.startswith("tune.space.") and bool(PER_TASK.match(key.lstrip("+")))
    is_text = setting in _MARK_KEYS or (is_own_range and not value.startswith("["))
    if is_text and value not in ("", "null") and not re.fullmatch(r"""(['"]).+\1|\$\{.+\}""", value):
        return f"{key}={quoted(as_literal(value))}"
    is_path = setting in PATH_KEYS and value != "null" and not re.match(r"""\[?['"]|\$\{""", value)
    if not is_path and _parses(word):
        return word
    if setting in LIST_KEYS and not is_path and _LIST.fullmatch(value):
        return f"{key}={_quoted_list(value)}"
    # Commas still sweep, unless they lie inside brackets or in the name of something that exists.
    whole = is_path and "," in value and _exists(value)
    pieces = [value] if whole else re.split(r",(?![^(\[]*[)\]])", value)
    takes_files = setting == "data.train_file"
    word = f"{key}={','.join(_quoted_files(piece) if takes_files else quoted(piece) for piece in pieces)}"
    if not _parses(word):
        raise unknown_key(key)
    return word


def _quoted_list(value: str) -> str:
    items = value[1:-1].split("," if "," in value else "，")  # as a Chinese keyboard types it
    return f"[{','.join(quoted(as_literal(item.strip())) for item in items if item)}]"


def _quoted_files(value: str) -> str:
    """One file, whose name may have brackets, or a list of files."""
    return _quoted_list(value) if _LIST.fullmatch(value) and not Path(value).exists() else quoted(value)


def _exists(value: str) -> bool:
    """Whether the path exists at least as far as its last comma."""
    path = Path(value).expanduser()
    return any("," not in str(path.relative_to(part)) and part.exists() for part in (path, *path.parents))


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


@lru_cache(maxsize=256)
def _parses(word: str) -> bool:
    try:
        parse([word])
    except OverrideParseException:
        return False
    return True


def _explain(error: Exception) -> UserError:
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.partition("/")
        if group in GROUPS:
            hint = " For a hub id or a folder, set model.path." if group == "model" else ""
            return UserError(f"{unknown(group, name, error.options or catalog.options(group))}{hint}")
    if match := re.match(r"Could not override '(.+?)'", str(error)):
        return unknown_key(match[1])
    cause = error.__cause__ or error.__context__
    for inner in (error, cause):
        if isinstance(inner, ConfigKeyError) and inner.full_key:  # from a YAML file
            return unknown_key(inner.full_key)
    return UserError(first_line(error).rstrip(".") + (f": {first_line(cause)}" if cause else "."))
