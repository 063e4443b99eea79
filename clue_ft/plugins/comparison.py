"""Which of a plug-in's loaded values the user's script has changed, told by their content.

A value is untouched if it is what an import makes, or what a call such as `finetune` left.
"""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from clue_ft.plugins.fresh_values import Global, fresh_fingerprints
from clue_ft.plugins.second_import import refuse_in_second_import


@dataclass
class _History:
    """The fingerprints that a global is known to have had."""

    spec: Any  # its module's, which each import or reload makes anew
    on_import: list[str | None] = field(default_factory=list)  # in up to two other processes
    after_calls: set[str | None] = field(default_factory=set)
    before_calls: dict[str | None, str | None] = field(default_factory=dict)  # of a changed value, by what a call left

    def explains(self, fingerprint: str | None) -> bool:
        return fingerprint is None or fingerprint in (*self.on_import, *self.after_calls)

    @property
    def is_conclusive(self) -> bool:
        """Whether any other value is a change. One import cannot show that, since the value may be drawn anew."""
        is_repeatable = len(self.on_import) == 2 and self.on_import[0] == self.on_import[1] is not None
        return is_repeatable or (bool(self.after_calls) and bool(self.on_import))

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


def changed_by_script(loaded: Collection[Global], named: Collection[Global], modules: Collection[str]) -> list[Global]:
    """Those of `loaded` that differ, if one does that the script has `named`. `modules` are all that they need."""
    if (call := _CALL.get()) is None:
        return []
    new = [each for each in loaded if each not in call.judged]
    reachable = [each for each in new if call.specs_before.get(each.module) is _spec_of(each.module)]
    is_any_changed = bool(_unexplained([each for each in reachable if each in named], reachable, modules))
    changed = _unexplained(reachable, reachable, modules) if is_any_changed else []  # another may hold that one
    call.judged.update(new)
    call.changed |= {each: fingerprint_as_given(each) for each in changed}
    return [each for each in loaded if each in call.changed]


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
            return [each for each in suspects if _history_of(each).is_conclusive]
        open_cases = [each for each in reachable if _history_of(each).needs_import]
        for each, fingerprint in fresh_fingerprints(open_cases, modules).items():
            _history_of(each).on_import.append(fingerprint)


def _history_of(value: Global) -> _History:
    spec = _spec_of(value.module)
    if value not in _HISTORIES or _HISTORIES[value].spec is not spec:
        _HISTORIES[value] = _History(spec)
    return _HISTORIES[value]


def _spec_of(module: str) -> Any:
    return getattr(sys.modules.get(module), "__dict__", {}).get("__spec__")  # or a lazy module would load to answer
