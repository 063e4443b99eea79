"""What a run depends on and its name cannot cover: clue_ft's own code, and the files that its plug-ins read.

Both are kept in the run's sources.json, and compared before the run is skipped or resumed.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from clue_ft.plugins.ambient import FILE_NAME
from clue_ft.plugins.locations import PACKAGE
from clue_ft.plugins.plugin import Plugin, Plugins
from clue_ft.plugins.readings import Readings, content_of, is_input, readings_of
from clue_ft.plugins.source_code import module_file
from clue_ft.results.folder import RunFolder
from clue_ft.utils.errors import UserError, first_line
from clue_ft.utils.files import digest, write_json
from clue_ft.utils.version import __version__

_TRAINING_PACKAGES = ("answers", "backbones", "data", "heads", "launch", "methods", "pipeline", "training")
# Docstrings, comments and blank lines. A syntax tree would be exact, but takes half a second and varies with Python.
_REMARKS = re.compile(r'''^ *"""(?s:.*?)"""$|^ *#.*|  # [^"'\n]*$''', re.MULTILINE)


@dataclass
class Sources:
    version: str
    library: dict[str, str]  # a hash of each of clue_ft's modules that can affect a result
    files: dict[str, str | None]  # "./name" is in the working directory, and any other beside the plug-in's module
    generation: str | None = None  # a hash of the checkpoint's chat template and generation settings
    ambient: dict[str, str] = field(default_factory=dict)  # the variables and changed globals that they began with
    ambient_left: dict[str, str] | None = None  # the same at the last save, since a plug-in may set them itself
    optional_files: dict[str, bool] = field(default_factory=dict)  # whether each exists that they may look for

    @classmethod
    def read(cls, folder: RunFolder) -> "Sources | None":
        """None for a run from before version 0.2.0."""
        try:
            return cls(**json.loads(folder.sources_file.read_text(encoding="utf-8")))
        except FileNotFoundError:
            return None
        except (OSError, ValueError, TypeError) as error:
            raise UserError(
                f"{folder.sources_file} is damaged ({first_line(error)}). "
                "Delete it to keep the run as it is, or move the run away to train it again."
            ) from error

    def edited_modules(self) -> list[str]:
        now = library_code()
        return sorted(name for name in now.keys() | self.library.keys() if now.get(name) != self.library.get(name))

    def changed_files(self, plugins: Plugins) -> dict[str, str | None]:
        """With the content that each has now."""
        home = _home(plugins)
        now = {name: content_of(_located(name, home)) for name in self.files}
        return {name: content for name, content in now.items() if content != self.files[name]}

    def changed_ambient(self, plugins: Plugins) -> dict[str, str | None]:
        """The variables and globals that differ, and the optional files that have come or gone, as each is now."""
        home = _home(plugins)
        changed: dict[str, str | None] = {
            name: str(not existed)
            for name, existed in self.optional_files.items()
            if _located(name, home).exists() != existed
        }
        now = _ambient(plugins)
        if now == self.ambient_left:
            return changed
        names = [name for name in sorted(now | self.ambient) if now.get(name) != self.ambient.get(name)]
        return changed | {name: now.get(name) for name in names}


class SourceRecorder:
    """Made before any plug-in is built. Its run must go on inside `readings.watching`."""

    def __init__(
        self, folder: RunFolder, plugins: Plugins, generation: str | None, on_main: Callable[..., Any]
    ) -> None:
        """`on_main` calls a function in the one process that reads the folder."""
        self._folder = folder
        self._plugins = plugins
        # Compiled code opens files unseen, so one that an argument names counts in any case.
        self._named = {file: (_stamp(file), content_of(file)) for file in _named_files(plugins)}
        earlier = on_main(lambda: Sources.read(folder))
        self.is_of_earlier_release = earlier is None and on_main(folder.config_file.is_file)
        self._sources = earlier or Sources(__version__, library_code(), {}, generation)
        if (ambient := _ambient(plugins)) != self._sources.ambient_left:
            self._sources.ambient = ambient

    def save(self) -> None:
        if self.is_of_earlier_release:  # what such a run began with is not known
            return
        sources = replace(
            self._sources,
            files=self._files(),
            ambient_left=_ambient(self._plugins),
            optional_files=dict(self._optional_files()),
        )
        write_json(self._folder.sources_file, asdict(sources))

    def _optional_files(self) -> Iterator[tuple[str, bool]]:
        """Those that a plug-in may look for, and whether each exists."""
        for plugin in self._plugins.values():
            named = filter(FILE_NAME.fullmatch, _argument_texts(plugin)) if plugin.ambient.checks_for_files else ()
            for path in map(Path, (*plugin.ambient.optional_files, *named)):
                if is_input(path):
                    yield _portable(path, _home(self._plugins)), path.exists()

    def fingerprints(self) -> dict[str, str | None]:
        """For result.json, by which reports tell apart runs that have the same settings."""
        present = {name: name for name, exists in self._optional_files() if exists}
        contents = sorted(filter(None, (present | self._files() | self._sources.ambient).values()))
        return {"library": digest(self._sources.library), "files": digest(contents) if contents else None}

    def _files(self) -> dict[str, str | None]:
        readings = readings_of(reader for plugin in self._plugins.values() for reader in plugin.readers)
        named: Readings = {}
        for file, (stamp, content) in self._named.items():
            if is_input(file) and _stamp(file) == stamp:  # or it is where the plug-in writes
                named[file] = content
        in_name = {module for plugin in self._plugins.values() for module in plugin.modules}
        own = self._folder.path.absolute()
        home = _home(self._plugins)
        resumed = {name: content for name, content in self._sources.files.items() if is_input(_located(name, home))}
        return resumed | {
            _portable(path, home): content
            for path, content in (named | readings).items()
            if path.absolute() not in in_name and not path.absolute().is_relative_to(own)
        }


@cache
def library_code() -> dict[str, str]:
    """As this process first saw it, since an edit reaches no module that is imported already."""
    files = sorted(file for package in _TRAINING_PACKAGES for file in (PACKAGE / package).rglob("*.py"))
    return {file.relative_to(PACKAGE).as_posix(): _code_hash(file) for file in files}


def _code_hash(file: Path) -> str:
    lines = _REMARKS.sub("", file.read_text(encoding="utf-8")).split("\n")
    return digest([line.rstrip() for line in lines if line.strip()])[:8]


def named_models(plugins: Plugins) -> Iterator[Path]:
    """The folders of the models that an argument names: itself, by its run, or by one of its files."""
    for plugin in plugins.values():
        for path in map(Path, filter(None, _argument_texts(plugin))):
            with suppress(OSError, ValueError):  # a text that can be no path
                places = [path.parent] if path.is_file() else [path, RunFolder(path).model]
                yield from (place for place in places if (place / "config.json").is_file())


def _ambient(plugins: Plugins) -> dict[str, str]:
    return {name: value for plugin in plugins.values() for name, value in plugin.ambient.settings().items()}


def _home(plugins: Plugins) -> Path:
    """Paths are kept relative to it, so that a copy of a project is checked against its own files."""
    return next((plugin.modules[-1].parent for plugin in plugins.values() if plugin.modules), Path.cwd())


def _portable(path: Path, home: Path) -> str:
    if not path.is_absolute():
        return f"./{path.as_posix()}"
    return (path.relative_to(home) if path.is_relative_to(home) else path).as_posix()


def _located(name: str, home: Path) -> Path:
    return Path(name) if name.startswith("./") else home / name


def _named_files(plugins: Plugins) -> Iterator[Path]:
    """Files and modules that an argument names, and the weights in a model's folder that one names."""
    for plugin in plugins.values():
        for text in _argument_texts(plugin):
            path = Path(text)
            try:
                if path.is_file():
                    yield path
                elif (path / "config.json").is_file():
                    yield from filter(Path.is_file, path.iterdir())
                elif all(map(str.isidentifier, text.split("."))) and (module := module_file(text)):
                    yield module
            except (OSError, ValueError):  # a text that can be no path
                continue


def _argument_texts(plugin: Plugin) -> Iterator[str]:
    return _texts([plugin.arguments, plugin.attributes, getattr(plugin.target, "keywords", {})])


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value[:100]:  # a longer one is data, and not a list of files
            yield from _texts(item)
    elif isinstance(value, str | Path):
        yield str(value)


def _stamp(file: Path) -> int | None:
    return file.stat().st_mtime_ns if file.exists() else None
