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
from clue_ft.plugins.fingerprint import object_fingerprint
from clue_ft.plugins.module_globals import Global, globals_in
from clue_ft.plugins.source_code import Source
from clue_ft.plugins.written import (
    Definition,
    Trees,
    assigned_names,
    may_read_on_import,
    names_loaded_lazily,
    names_of_state,
    names_of_the_moment,
    worked_out,
)
from clue_ft.utils.errors import UserError

_RECEIVED: set[Global] = set()  # by a worker, in which the user's script is not running


@dataclass(frozen=True)
class Constant:
    """One that counts by its content, since the source does not show what it should be."""

    place: Global

    @property
    def value(self) -> Any:
        return self.place.content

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


def receive(place: Global, value: Any) -> None:
    """In a worker, change a constant as the parent's program did."""
    if isinstance(value, CachedResults):
        value = value.in_place_of(getattr(place.owner, place.attribute, None))
    setattr(place.owner, place.attribute, value)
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
    entry = set(target.split(".")) if target else set()
    # To try out the plug-in is not to set anything, though that may change its state.
    assignments = Assignments(sources, own=_names_used(sources) | entry if target else (), entry=entry)
    helpers = list(sources)[:-1]  # whose changed values a later import may have used
    has_changed_helper = any(each.is_changed for place, each in written.items() if place.module in helpers)
    unwritten = [each for each in present if each not in written]
    exposure = _exposure(unwritten, trees, assignments, is_all_named=has_changed_helper or assignments.calls_helper)
    if is_unseen and any(map(may_read_on_import, trees.values())):
        recover_readings(imported, exposure.loaded)
    settings = changed_by_script(exposure, imported)
    # An assignment further down the script has not happened yet.
    settings += [each for each in _assigned(present, trees, assignments) if not is_as_imported(each)]
    settings += _parsed(present, trees)
    if assignments.uses_any(jieba_state.EDITS) or not _RECEIVED.isdisjoint(jieba_state.DICTIONARY):
        settings += jieba_state.used_by(sources)
    return list(({each: Constant(each) for each in settings} | written).values())


def _exposure(unwritten: list[Global], trees: Trees, assignments: Assignments, is_all_named: bool) -> Exposure:
    """`is_all_named` says that the script may have changed a value through the plug-in's own code."""
    assigned = assigned_names(trees)
    of_the_moment = names_of_the_moment(trees)
    state = names_of_state(trees)
    lazy = names_loaded_lazily(trees)
    values = {each: vars(each.owner)[each.attribute] for each in unwritten}
    loaded = [each for each in unwritten if each.attribute in assigned or _is_own_cache(values[each], trees)]
    timeless = {each for each in loaded if each.attribute not in of_the_moment}
    steady = {each for each in timeless if each.attribute not in state and not is_cached(values[each])}
    filled = {each for each in timeless if _is_filled(values[each], is_lazy=each.attribute in lazy)}
    named = {each for each in steady | filled if assignments.may_use(each.attribute)}
    handled = {each for each in loaded if assignments.handles(values[each])}
    return Exposure(loaded, steady, timeless if is_all_named else named, handled, filled)


def _is_own_cache(value: Any, trees: Trees) -> bool:
    return is_cached(value) and getattr(value, "__module__", None) in trees


def _is_filled(value: Any, is_lazy: bool) -> bool:
    return bool(value.cache_info().currsize) if is_cached(value) else is_lazy and value is not None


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


def _names_used(sources: Mapping[str, Source]) -> set[str]:
    return {name for source in sources.values() for name in re.findall(r"(?<!def )\b\w+", source.code)}
