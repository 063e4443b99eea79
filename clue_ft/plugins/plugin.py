"""Plug-ins: a user's function, class or object, named by `_target_` in the config or passed to `finetune`."""

import copy
import functools
import importlib
import inspect
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clue_ft.config.schema import TARGET
from clue_ft.plugins.ambient import Ambient, ambient_of_code, ambient_of_sources
from clue_ft.plugins.fingerprint import code_behind, object_fingerprint
from clue_ft.plugins.readings import Reader, reader_for
from clue_ft.plugins.source_code import (
    import_fresh,
    is_imported_unseen,
    module_file,
    note_imported,
    package_fingerprint,
    read_sources,
    readers_in,
)
from clue_ft.utils.errors import UserError, nearest, unexpected
from clue_ft.utils.files import digest

# By id: the fingerprint that a run left an object with, and the plug-in as it was before that run.
_USED: dict[int, tuple[str, str, dict[str, Any]]] = {}


@dataclass(frozen=True)
class Plugin:
    key: str  # in the config, such as `loss` or `methods.noise`
    target: Any
    fingerprint: str  # of its code, and of whatever else the config does not show
    arguments: dict[str, Any] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)  # of an object, as they were before any run changed them
    readers: frozenset[Reader] = frozenset()  # its code, whose readings a run records
    modules: tuple[Path, ...] = ()  # those that its fingerprint covers, its own last
    ambient: Ambient = field(default_factory=Ambient)

    def build(self) -> Any:
        """Call a class or a factory with its arguments. An object that is already built is returned."""
        if not is_code(self.target):
            if self.arguments:
                raise UserError(f"{self.key} is an object already, so {self.key}.{min(self.arguments)} has no effect.")
            if self.attributes:
                vars(self.target).update(_copied(self.attributes))
            return self.target
        check_signature(self.key, factory := self.partial(), f"the keys under {self.key}")
        if inspect.isabstract(self.target):
            missing = ", ".join(sorted(self.target.__abstractmethods__))
            raise UserError(f"{self.key}: expected {name_of(self.target)} to define {missing}.")
        return factory()

    def partial(self) -> "functools.partial[Any]":
        """The class or function with its arguments bound, for the library to call with the rest."""
        if not is_code(self.target):
            raise unexpected(self.key, "a class or a function", self.target)
        self._check_arguments()
        return functools.partial(self.target, **self.arguments)

    def function(self, *parameters: str) -> Callable[..., Any]:
        """A callable that takes `parameters`: a function with its arguments bound, or an instance of a class."""
        if is_code(self.target) and not inspect.isclass(self.target):
            function: Any = self.partial()
        else:
            function = self.build()
        check_signature(self.key, function, f"({', '.join(parameters)})", *parameters)
        return function

    def _check_arguments(self) -> None:
        parameters = parameters_of(self.target)
        for name in self.arguments:
            if parameters is not None and name not in parameters:
                takes = ", ".join(parameters) or "no arguments"
                raise UserError(f"There is no key '{self.key}.{name}'. {name_of(self.target)} takes {takes}.")


Plugins = dict[str, Plugin]  # by key


def import_plugin(key: str, path: str, arguments: dict[str, Any]) -> Plugin:
    """Import `module.name` from the working directory or `sys.path`. Errors in the module keep their traceback."""
    parts = path.split(".")
    if len(parts) < 2 or "py" in parts[1:] or not all(part.isidentifier() for part in parts):
        raise UserError(f"{key}.{TARGET}={path} is not an import path. Write module.name, as in my_ideas.focal_loss.")
    if parts[0] == "__main__":
        return from_object(key, _attribute(key, path, sys.modules["__main__"], parts[1:]), arguments)
    with _working_directory_first():
        # The longest prefix that is a file. The rest are attributes, such as nested classes.
        cut = next((cut for cut in range(len(parts) - 1, 1, -1) if module_file(".".join(parts[:cut]))), 1)
        module, attributes = ".".join(parts[:cut]), parts[cut:]
        sources = read_sources(module, attributes[0])
        is_unseen = is_imported_unseen(sources)
        try:
            target = _attribute(key, path, import_fresh(module, sources), attributes)
        except ModuleNotFoundError as error:
            if error.name != parts[0]:
                raise
            raise UserError(
                f"{key}.{TARGET}={path}: there is no module {parts[0]!r} in the working directory or on sys.path."
            ) from None
        sources = read_sources(module, attributes[0])  # again, since the import may have added to sys.path
        note_imported(sources)
    if not is_code(target):
        raise unexpected(f"{key}.{TARGET}={path}", "a class or a function", target)
    code = digest([[source.code for source in sources.values()], package_fingerprint(module)])
    modules = tuple(source.file.absolute() for source in sources.values())
    ambient = ambient_of_sources(sources, path, is_unseen)
    return Plugin(key, target, code, arguments, readers=readers_in(sources), modules=modules, ambient=ambient)


def from_object(key: str, target: Any, arguments: dict[str, Any]) -> Plugin:
    """An object that an earlier run changed, and nobody since, still counts as what it was before that run."""
    fingerprint = object_fingerprint(target)
    after, before, attributes = _USED.get(id(target), (None, fingerprint, {}))
    if after != fingerprint:
        before, attributes = fingerprint, {} if is_code(target) else _copied(getattr(target, "__dict__", {}))
    code = code_behind(target)
    readers = frozenset(map(reader_for, code))
    return Plugin(key, target, before, arguments, attributes, readers, ambient=ambient_of_code(code))


def remember_use(plugin: Plugin) -> None:
    """Call after a run, so that passing the same object again skips or resumes that run."""
    with suppress(TypeError):  # built-in functions take no weak reference, and never change
        weakref.finalize(plugin.target, _USED.pop, id(plugin.target), None)
        _USED[id(plugin.target)] = object_fingerprint(plugin.target), plugin.fingerprint, plugin.attributes


def name_of(target: Any) -> str:
    """The import path of a function or class, or of an object's class."""
    if isinstance(target, functools.partial):
        return name_of(target.func)
    named = target if hasattr(target, "__qualname__") else type(target)
    return f"{named.__module__}.{named.__qualname__}"


def parameters_of(function: Any) -> list[str] | None:
    """The keywords that it takes, or None if it takes any."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):  # written in C
        return None
    return None if any(p.kind is p.VAR_KEYWORD for p in parameters.values()) else list(parameters)


def check_signature(key: str, function: Any, expected: str, /, *positional: Any, **keywords: Any) -> None:
    """Report a call that cannot work without making it, so that a TypeError from inside keeps its traceback."""
    if not callable(function):
        raise unexpected(key, f"a callable that takes {expected}", function)
    try:
        called = function if inspect.isclass(function) else getattr(function, "forward", function)  # of an nn.Module
        inspect.signature(called).bind(*positional, **keywords)
    except TypeError as error:
        raise UserError(f"{key}: {name_of(function)} is called with {expected}, which fails: {error}.") from None
    except ValueError:  # written in C, and without a signature
        pass


def is_code(target: Any) -> bool:
    return inspect.isclass(target) or inspect.isroutine(target) or isinstance(target, functools.partial)


def _copied(attributes: dict[str, Any]) -> dict[str, Any]:
    copies = dict(attributes)
    for name, value in attributes.items():
        with suppress(TypeError, RuntimeError):  # open files and locks are shared instead
            copies[name] = copy.deepcopy(value)
    return copies


def _attribute(key: str, path: str, owner: Any, names: Sequence[str]) -> Any:
    for name in names:
        if not hasattr(owner, name):
            guess = nearest(name, dir(owner))
            hint = f" Did you mean {guess}?" if guess else ""
            raise UserError(f"{key}.{TARGET}={path}: {getattr(owner, '__name__', path)} has no {name!r}.{hint}")
        owner = getattr(owner, name)
    return owner


@contextmanager
def _working_directory_first() -> Iterator[None]:
    """As under `python -m`. Afterwards it stays last on the path, for imports inside the user's functions."""
    here = str(Path.cwd())
    if here not in sys.path:
        sys.path.append(here)
    sys.path.insert(0, here)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(here)
