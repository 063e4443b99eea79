"""A global of a plug-in's module, or an attribute of one of its classes."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from types import ModuleType
from typing import Any, NamedTuple

from clue_ft.plugins.cached_results import CachedResults, is_cached
from clue_ft.plugins.fingerprint import value_fingerprint


class Global(NamedTuple):
    module: str
    name: str  # such as `LEXICON` or `Focal.weights`

    def __str__(self) -> str:
        return f"{self.module}.{self.name}"

    @property
    def owner(self) -> Any:
        """The module or class that holds it."""
        classes = self.name.split(".")[:-1]
        return reduce(lambda outer, inner: getattr(outer, inner, None), classes, sys.modules.get(self.module))

    @property
    def attribute(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def value(self) -> Any:
        return getattr(self.owner, self.attribute)

    @property
    def content(self) -> Any:
        """Its value, or the results of a cached function."""
        return CachedResults.of(self.value, self.name) if is_cached(self.value) else self.value

    def fingerprint(self) -> str | None:
        """Of its content in this process. None if it has none, or one that cannot be hashed."""
        with suppress(Exception):  # each library refuses in its own way
            return value_fingerprint(self.content)
        return None


def globals_in(module: str) -> Iterator[Global]:
    """With the attributes of the classes that it defines."""

    def within(owner: ModuleType | type, prefix: str) -> Iterator[Global]:
        for name, value in list(vars(owner).items()):
            if not isinstance(value, ModuleType):
                yield Global(module, prefix + name)
            if isinstance(value, type) and (value.__module__, value.__qualname__) == (module, prefix + name):
                yield from within(value, f"{prefix}{name}.")

    return within(sys.modules[module], "")
