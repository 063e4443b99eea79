"""Settling a user's reader: `task.reader` goes back to naming a layout, and `task.reader_plugin` holds the function."""

from dataclasses import asdict
from typing import Any

from clue_ft.config import catalog
from clue_ft.config.schema import AUTO, READER, TARGET, Config, ReaderPlugin, TaskConfig
from clue_ft.data.readers.plugin import attach
from clue_ft.data.splits import FILES, SPLITS
from clue_ft.plugins.loading import load_plugins
from clue_ft.plugins.plugin import Plugins
from clue_ft.plugins.sections import plugin_settings
from clue_ft.utils.errors import UserError
from clue_ft.utils.values import flatten

# What tells the built-in readers how a file is written.
_LAYOUT_KEYS = ("encoding", "header", "delimiter", "quotes", "sheet", "columns")
_TASKS_LAYOUT_KEYS = ("layout", "separator", "offsets")


def settle_reader(config: Config, objects: Plugins) -> None:
    """On a built-in task the reader is for the user's own files, and for the official ones only if there are none."""
    task = config.task
    if isinstance(task.reader, dict):
        layout = _built_in_layout(task)
        own = [split for split in FILES if config.data.own_files(split)]
        every = [split for split in FILES if split in (*SPLITS, *own)]
        task.reader_plugin = ReaderPlugin(task.reader, splits=own if own and layout != AUTO else every)
        task.reader = layout
    if not isinstance(task.reader, str) or "." in task.reader:
        raise UserError(f"{READER}={task.reader} is no layout. Name a function as {READER}.{TARGET}=my_ideas.read.")
    if READER not in plugin_settings(config):
        task.reader_plugin = ReaderPlugin()
        return
    _refuse_layout_keys(config)
    plugin = load_plugins(config, objects, keys=[READER])[READER]
    task.reader_plugin.code = plugin.fingerprint
    attach(task, plugin)


def _built_in_layout(task: TaskConfig) -> str:
    """The one that the reader's section has replaced. A renamed task is still known by its source."""
    if not task.source.archive:
        return AUTO
    names = sorted(catalog.options("task"), key=lambda name: name != task.name)
    return next((known.reader for known in map(catalog.load_task, names) if known.source == task.source), AUTO)


def _refuse_layout_keys(config: Config) -> None:
    data = asdict(config.data)
    given: dict[str, Any] = flatten({key: data[key] for key in _LAYOUT_KEYS}, "data.")
    given |= {f"task.{key}": getattr(config.task, key) for key in _TASKS_LAYOUT_KEYS}
    if key := next((key for key, value in given.items() if value is not None), None):
        raise UserError(
            f"{key} has no effect on a reader of your own. If it takes such an argument, set "
            f"{READER}.{key.rpartition('.')[2]}."
        )
