"""What a plug-in's modules set once and never change, and whether the running program has changed it after all."""

import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from enum import EnumType
from functools import reduce
from types import ModuleType
from typing import Any, NamedTuple

from clue_ft.plugins.cached_results import CachedResults, is_cached
from clue_ft.plugins.caller import Assignments
from clue_ft.plugins.comparison import changed_by_script, fingerprint_as_given, is_as_imported
from clue_ft.plugins.environment import globals_of_the_command_line, globals_of_the_job
from clue_ft.plugins.fingerprint import object_fingerprint, value_fingerprint
from clue_ft.plugins.fresh_values import Global
from clue_ft.plugins.source_code import Source
from clue_ft.plugins.written import Definition, steady_names, worked_out

_UNKNOWN = object()  # what the source gives a name that it draws, loads or changes
_CACHED = object()  # and a function, whose cached results count in its place
_RECEIVED: set[tuple[str, str]] = set()  # by a worker, in which the user's script is not running
_JIEBA_EDITS = ("add_word", "del_word", "load_userdict", "set_dictionary", "suggest_freq")


class Constant(NamedTuple):
    module: str
    name: str  # such as `GAMMA` or `Focal.gamma`
    written: Any  # its value in the source

    @property
    def value(self) -> Any:
        owner, attribute = owner_of(sys.modules.get(self.module), self.name)
        value = getattr(owner, attribute, self.written)
        if self.written is _CACHED:
            return CachedResults(value)
        is_field = isinstance(owner, EnumType) or inspect.isdatadescriptor(value)  # which its class has replaced
        return self.written if is_field else value

    @property
    def is_changed(self) -> bool:
        if (value := self.value) is self.written:
            return False
        if isinstance(self.written, Definition):
            return not self.written.has_made(value)
        is_unwritten = self.written is _UNKNOWN or self.written is _CACHED
        return is_unwritten or object_fingerprint(value) != object_fingerprint(self.written)

    @property
    def fingerprint(self) -> str:
        if self.written is _CACHED:
            return value_fingerprint(self.value)
        return fingerprint_as_given(Global(self.module, self.name)) or object_fingerprint(self.value)


def owner_of(module: ModuleType | None, name: str) -> tuple[Any, str]:
    """The module or class that holds `GAMMA` or `Focal.gamma`, and the name of that attribute."""
    *classes, attribute = name.split(".")
    return reduce(lambda outer, inner: getattr(outer, inner, None), classes, module), attribute


def receive(module: str, name: str, value: Any) -> None:
    """In a worker, change a constant as the parent's program did."""
    setattr(*owner_of(sys.modules[module], name), value)
    _RECEIVED.add((module, name))


def constants_of(sources: Mapping[str, Source], target: str | None = None) -> list[Constant]:
    """The globals and class attributes that are settings, and not the plug-in's own state.

    A value that can be worked out from the source shows any change. Another is one if the user's script assigns to it,
    or has made it differ from what an import gives. `target` is the plug-in's import path, unless it is an object.
    """
    if not sources:  # an installed plug-in, for which the script need not be read
        return []
    constants = {Global(each.module, each.name): Constant(*each) for each in worked_out(sources)}
    imported = [module for module in sources if module in sys.modules]
    # To try out the plug-in's own functions is not to set anything, though they may change its state.
    own = _names_used(sources) | set(target.split(".")) if target else ()
    assignments = Assignments(sources, own)
    loaded = [each for each in _loaded_values(sources, imported) if each not in constants]
    named = [each for each in loaded if assignments.may_use(each.name.rpartition(".")[2])]
    settings = changed_by_script(loaded, named, imported)
    for module in imported:
        code = sources[module].code
        # An assignment further down the script has not happened yet.
        settings += [each for each in _assigned(module, code, assignments) if not is_as_imported(each)]
        settings += [Global(module, name) for name in globals_of_the_command_line(code)]
        constants |= {each: Constant(*each, _CACHED) for each in _changed_caches(module, assignments)}
    if any("jieba" in source.code for source in sources.values()):
        settings += _jieba_dictionary(assignments)
    return list(({each: Constant(*each, _UNKNOWN) for each in settings} | constants).values())


def _assigned(module: str, code: str, assignments: Assignments) -> Iterator[Global]:
    of_the_job = globals_of_the_job(code)  # which each worker must make for itself
    for name in _attributes_of(sys.modules[module], module):
        attribute = owner_of(sys.modules[module], name)
        is_assigned = (module, name) in _RECEIVED or assignments.include(*attribute)
        if is_assigned or (name not in of_the_job and assignments.may_include(*attribute)):
            yield Global(module, name)


def _changed_caches(module: str, assignments: Assignments) -> Iterator[Global]:
    """`words` in `mine.words().add("好")`, if it is cached and has been called."""
    for name, value in list(vars(sys.modules[module]).items()):
        is_filled = is_cached(value) and value.cache_info().currsize
        if is_filled and assignments.change_in_place(value, *CachedResults(value).values):
            yield Global(module, name)


def _jieba_dictionary(assignments: Assignments) -> list[Global]:
    """The parts of jieba's shared dictionary, if the script edits it."""
    is_edited = assignments.uses_any(_JIEBA_EDITS) or ("jieba", "dt.FREQ") in _RECEIVED
    if not is_edited or "jieba" not in sys.modules:
        return []
    sys.modules["jieba"].initialize()  # or it would differ by whether a text has been segmented yet
    return [Global("jieba", f"dt.{name}") for name in ("FREQ", "total", "initialized")]


def _loaded_values(sources: Mapping[str, Source], imported: list[str]) -> Iterator[Global]:
    """The globals and class attributes that should stay as an import makes them."""
    steady = steady_names(sources)
    for module in imported:
        for name in _attributes_of(sys.modules[module], module):
            if name.rpartition(".")[2] in steady:
                yield Global(module, name)


def _names_used(sources: Mapping[str, Source]) -> set[str]:
    return {name for source in sources.values() for name in re.findall(r"(?<!def )\b\w+", source.code)}


def _attributes_of(owner: ModuleType | type, module: str, prefix: str = "") -> Iterator[str]:
    """With those of the classes that it defines."""
    for name, value in list(vars(owner).items()):
        if not isinstance(value, ModuleType):
            yield prefix + name
        if isinstance(value, type) and (value.__module__, value.__qualname__) == (module, prefix + name):
            yield from _attributes_of(value, module, f"{prefix}{name}.")
