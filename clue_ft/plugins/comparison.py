"""Which of a plug-in's loaded values the user's script has changed, told by their content.

A value is untouched if it is what an import makes, or what a call such as `finetune` left. Where neither can show that,
a value that may have changed counts as changed.
"""

import os
import pickle
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from clue_ft.plugins.cached_results import is_cached
from clue_ft.plugins.guard import refuse_in_second_import
from clue_ft.plugins.module_globals import Global
from clue_ft.plugins.second_import import SecondImport, import_again


class Exposure(NamedTuple):
    """How near the script comes to each loaded value."""

    loaded: list[Global]
    steady: set[Global]  # those that only a script would change
    named: set[Global]  # those that it could get at
    handled: set[Global]  # those that it gives to code which may change them
    filled: set[Global]  # caches and lazily loaded globals, which any call of the plug-in's code may have filled


@dataclass
class _History:
    """The fingerprints that a global is known to have had."""

    spec: Any  # its module's, which each import or reload makes anew
    on_import: list[str | None] = field(default_factory=list)  # in up to two other processes
    after_calls: set[str | None] = field(default_factory=set)
    before_calls: dict[str | None, str | None] = field(default_factory=dict)  # of a changed value, by what a call left
    has_unseen_inputs: bool = False  # whether it may come from a file that no import was seen to read

    def explains(self, fingerprint: str | None) -> bool:
        return fingerprint is not None and fingerprint in (*self.on_import, *self.after_calls)

    @property
    def is_conclusive(self) -> bool:
        """Whether any other value is a change. One import cannot show that, since the value may be drawn anew."""
        is_repeatable = len(self.on_import) == 2 and self.on_import[0] == self.on_import[1] is not None
        return is_repeatable or (bool(self.after_calls - {None}) and bool(self.on_import))

    @property
    def needs_import(self) -> bool:
        return not self.is_conclusive and len(self.on_import) < 2 and None not in self.on_import


@dataclass
class _Call:
    specs_before: dict[str, Any]  # of the modules that the script could reach
    judged: set[Global] = field(default_factory=set)  # once each, before the plug-in's code first runs
    changed: dict[Global, str | None] = field(default_factory=dict)  # with the fingerprint that the script gave it


_HISTORIES: dict[Global, _History] = {}
_CALL: ContextVar[_Call | None] = ContextVar("call", default=None)


@contextmanager
def called_by_script() -> Iterator[None]:
    """What changes inside is the plug-in's own doing, and what has changed before is the script's."""
    refuse_in_second_import()  # of a module that trains as it is imported
    call = _Call({module: _spec_of(module) for module in list(sys.modules)})
    token = _CALL.set(call)
    try:
        yield
    finally:
        _CALL.reset(token)
        for each in call.judged:
            if each in call.changed:
                _history_of(each).before_calls[each.fingerprint()] = call.changed[each]
            else:
                _history_of(each).after_calls.add(each.fingerprint())


def recover_readings(modules: Collection[str], loaded: Collection[Global]) -> None:
    """Learn what modules have read that the script imported itself. A reload would undo what it set there."""
    second = import_again(modules, loaded, for_readings=True)
    _remember(second)
    for each in loaded:
        _history_of(each).has_unseen_inputs |= not second.is_whole


def changed_by_script(exposure: Exposure, modules: Collection[str]) -> list[Global]:
    """`modules` are all that the loaded values need."""
    if (call := _CALL.get()) is None:
        return []
    new = [each for each in exposure.loaded if each not in call.judged]
    reachable = [each for each in new if call.specs_before.get(each.module) is _spec_of(each.module)]

    def changed_among(suspects: set[Global]) -> list[Global]:
        unexplained = _unexplained([each for each in reachable if each in suspects], reachable, modules)
        return [each for each in unexplained if _counts(each, each in exposure.handled)]

    suspects = exposure.named | exposure.handled
    suspects |= {each for each in new if _history_of(each).has_unseen_inputs}
    suspects |= {each for each in exposure.filled if not _history_of(each).after_calls}  # from files read unseen
    # A value that has changed may be held by another, which the script never mentions.
    changed = changed_among(suspects) and changed_among(suspects | exposure.steady)
    call.judged.update(new)
    call.changed |= {each: fingerprint_as_given(each) for each in changed}
    return [each for each in exposure.loaded if each in call.changed]


def fingerprint_as_given(value: Global) -> str | None:
    """A value that a run has changed, and nobody since, still counts as what it was before that run."""
    fingerprint = value.fingerprint()
    return _history_of(value).before_calls.get(fingerprint, fingerprint)


def is_as_imported(value: Global) -> bool:
    """As far as the imports made so far show."""
    known = [fingerprint for fingerprint in _history_of(value).on_import if fingerprint]
    return bool(known) and value.fingerprint() in known


def _unexplained(suspects: list[Global], reachable: list[Global], modules: Collection[str]) -> list[Global]:
    """An import may take seconds, so there are no more of them than it takes to decide."""
    now = {each: each.fingerprint() for each in suspects}
    while True:
        suspects = [each for each in suspects if not _history_of(each).explains(now[each])]
        if not any(_history_of(each).needs_import for each in suspects):
            return suspects
        _remember(import_again(modules, [each for each in reachable if _history_of(each).needs_import]))


def _counts(unexplained: Global, is_handled: bool) -> bool:
    """Whether it is a setting. A value that is drawn anew, or that a second import cannot make, may well be none."""
    history = _history_of(unexplained)
    if history.is_conclusive:
        return not (is_cached(unexplained.value) and _is_resource(unexplained.content.by_arguments))
    may_differ = is_handled or (history.has_unseen_inputs and None in history.on_import)
    return may_differ and not _is_resource(unexplained.content)


def _is_resource(value: Any) -> bool:
    """An open file, a connection or a temporary path, which each process must make for itself."""
    if isinstance(value, tempfile.TemporaryDirectory):  # which can be pickled, unlike a temporary file
        return True
    if isinstance(value, str | os.PathLike):
        path = os.fspath(value)
        return os.path.lexists(path) or os.path.lexists(os.path.split(path)[0])  # since it may be gone already
    try:
        pickle.dumps(value)
    except Exception as error:  # any other refusal is of a lambda, or of data that is nested deeply
        return isinstance(error, TypeError)
    return False


def _remember(second: SecondImport) -> None:
    for each, fingerprint in second.fingerprints.items():
        _history_of(each).on_import.append(fingerprint)


def _history_of(value: Global) -> _History:
    spec = _spec_of(value.module)
    if value not in _HISTORIES or _HISTORIES[value].spec is not spec:
        _HISTORIES[value] = _History(spec)
    return _HISTORIES[value]


def _spec_of(module: str) -> Any:
    return getattr(sys.modules.get(module), "__dict__", {}).get("__spec__")  # or a lazy module would load to answer
