"""What a plug-in's modules set once and never change, and whether the running program has changed it after all."""

import ast
import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import EnumType
from typing import Any

from clue_ft.plugins import jieba_state
from clue_ft.plugins.cached_results import CachedResults, is_cached
from clue_ft.plugins.caller import Assignments
from clue_ft.plugins.comparison import (
    Exposure,
    changed_by_script,
    fingerprint_as_given,
    is_as_imported,
    recover_readings,
)
from clue_ft.plugins.environment import command_line_parsers, globals_of_the_command_line, globals_of_the_job
from clue_ft.plugins.fingerprint import object_fingerprint, value_fingerprint
from clue_ft.plugins.module_globals import Global, globals_in
from clue_ft.plugins.source_code import Source
from clue_ft.plugins.written import Definition, Trees, assigned_names, may_read_on_import, varying_names, worked_out
from clue_ft.utils.errors import UserError

_RECEIVED: set[Global] = set()  # by a worker, in which the user's script is not running


@dataclass(frozen=True)
class Constant:
    """One that counts by its content, since the source does not show what it should be."""

    place: Global

    @property
    def value(self) -> Any:
        return getattr(self.place.owner, self.place.attribute, None)

    @property
    def is_changed(self) -> bool:
        return True

    @property
    def fingerprint(self) -> str:
        if fingerprint := fingerprint_as_given(self.place):
            return fingerprint
        raise UserError(
            f"Your script may change {self.place}, which cannot be hashed, so an old run cannot be told from a new "
            "one. Make that value inside the plug-in, from an argument."
        )


@dataclass(frozen=True)
class _Written(Constant):
    written: Any  # its value in the source

    @property
    def value(self) -> Any:
        value = getattr(self.place.owner, self.place.attribute, self.written)
        is_field = isinstance(self.place.owner, EnumType) or inspect.isdatadescriptor(value)
        return self.written if is_field else value  # a class replaces its fields

    @property
    def is_changed(self) -> bool:
        if (value := self.value) is self.written:
            return False
        if isinstance(self.written, Definition):
            return not self.written.has_made(value)
        return object_fingerprint(value) != object_fingerprint(self.written)


class _Cached(Constant):
    """A function, whose cached results count in its place."""

    @property
    def value(self) -> CachedResults:
        return CachedResults.of(self.place.value)

    @property
    def fingerprint(self) -> str:
        return value_fingerprint(self.value.by_arguments)


def receive(place: Global, value: Any) -> None:
    """In a worker, change a constant as the parent's program did."""
    setattr(place.owner, place.attribute, value.held_by(place.value) if isinstance(value, CachedResults) else value)
    _RECEIVED.add(place)


def constants_of(sources: Mapping[str, Source], target: str | None = None, is_unseen: bool = False) -> list[Constant]:
    """The globals and class attributes that are settings, and not the plug-in's own state.

    A value that can be worked out from the source shows any change. Another is one if the user's script assigns to it,
    or has made it differ from what an import gives. `target` is the plug-in's import path, unless it is an object.
    `is_unseen` says that the script has imported one of the modules itself, so that its readings are not known yet.
    """
    if not sources:  # an installed plug-in, for which the script need not be read
        return []
    trees = {module: ast.parse(source.code) for module, source in sources.items()}
    imported = [module for module in sources if module in sys.modules]
    present = [each for module in imported for each in globals_in(module)]
    written = {place: _Written(place, value) for place, value in worked_out(trees)}
    # To try out the plug-in's own functions is not to set anything, though they may change its state.
    own = _names_used(sources) | set(target.split(".")) if target else ()
    assignments = Assignments(sources, own)
    exposure = _exposure([each for each in present if each not in written], trees, assignments)
    if is_unseen and any(map(may_read_on_import, trees.values())):
        recover_readings(imported, exposure.loaded)
    helpers = list(sources)[:-1]
    if any(constant.is_changed for place, constant in written.items() if place.module in helpers):
        exposure = exposure._replace(named=exposure.steady)  # since a later import may have used the changed value
    settings = changed_by_script(exposure, imported)
    # An assignment further down the script has not happened yet.
    settings += [each for each in _assigned(present, trees, assignments) if not is_as_imported(each)]
    settings += _parsed(present, trees)
    if assignments.uses_any(jieba_state.EDITS) or not _RECEIVED.isdisjoint(jieba_state.DICTIONARY):
        settings += jieba_state.used_by(sources)
    caches = {each: _Cached(each) for each in present if _is_changed_cache(each, assignments)}
    return list(({each: Constant(each) for each in settings} | caches | written).values())


def _exposure(unwritten: list[Global], trees: Trees, assignments: Assignments) -> Exposure:
    assigned = assigned_names(trees)
    varying = varying_names(trees)
    loaded = [each for each in unwritten if each.attribute in assigned]
    steady = {each for each in loaded if each.attribute not in varying}
    named = {each for each in steady if assignments.may_use(each.attribute)}
    handled = {each for each in loaded if assignments.handles(vars(each.owner)[each.attribute])}
    return Exposure(loaded, steady, named, handled)


def _assigned(present: list[Global], trees: Trees, assignments: Assignments) -> Iterator[Global]:
    # Each worker must make these for itself.
    of_the_job = {Global(module, name) for module, tree in trees.items() for name in globals_of_the_job(tree)}
    for each in present:
        is_assigned = each in _RECEIVED or assignments.include(each.owner, each.attribute)
        if is_assigned or (each not in of_the_job and assignments.may_include(each.owner, each.attribute)):
            yield each


def _parsed(present: list[Global], trees: Trees) -> list[Global]:
    parsers = command_line_parsers(trees.values())
    parsed = {module: globals_of_the_command_line(tree, parsers) for module, tree in trees.items()}
    return [each for each in present if each.name in parsed[each.module]]


def _is_changed_cache(place: Global, assignments: Assignments) -> bool:
    """`words` in `mine.words().add("好")`, if it is cached and has been called."""
    function = vars(place.owner)[place.attribute]
    if not (is_cached(function) and function.cache_info().currsize):
        return False
    results = CachedResults.of(function).by_arguments.values()
    return place in _RECEIVED or assignments.change_in_place(function, *results)


def _names_used(sources: Mapping[str, Source]) -> set[str]:
    return {name for source in sources.values() for name in re.findall(r"(?<!def )\b\w+", source.code)}
