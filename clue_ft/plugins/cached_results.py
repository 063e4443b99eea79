"""What a function under `functools.cache` or `lru_cache` holds. A script may change a result that it was given."""

import functools
import gc
from dataclasses import dataclass
from itertools import pairwise
from typing import Any


@dataclass
class CachedResults:
    by_arguments: dict[Any, Any]
    is_typed: bool
    replacement: Any  # the function that makes them, unless that is the one which the module defines

    @classmethod
    def of(cls, cached: Any, name: str) -> "CachedResults":
        """`name` is the one that it has in its module."""
        table = _table_of(cached)
        if cached.cache_info().maxsize is not None:
            # The table then holds links, and the garbage collector lists each key just before its result.
            following = {id(part): after for part, after in reversed(list(pairwise(gc.get_referents(cached))))}
            table = {key: following[id(key)] for key in table}
        is_defined_there = getattr(cached, "__qualname__", None) == name and cached.__module__ != "__main__"
        return cls(dict(table), cached.cache_parameters()["typed"], None if is_defined_there else cached.__wrapped__)

    def in_place_of(self, defined: Any) -> Any:
        """A cached function that begins with these results."""
        function = self.replacement or (defined.__wrapped__ if is_cached(defined) else defined)
        cached = functools.lru_cache(None, self.is_typed)(function)
        _table_of(cached).update({_as_key(key): result for key, result in self.by_arguments.items()})
        return cached


def is_cached(function: Any) -> bool:
    return type(function) is type(functools.cache(len))


def _table_of(function: Any) -> dict[Any, Any]:
    """The cache has no public view."""
    return [part for part in gc.get_referents(function) if type(part) is dict and part is not vars(function)][-1]


def _as_key(key: Any) -> Any:
    """A bare object marks where the keyword arguments begin, and each process has its own."""
    if not isinstance(key, tuple):
        return key
    probe = functools.cache(lambda keyword: None)
    probe(keyword=None)
    [(mark, *_)] = _table_of(probe)
    return tuple(mark if type(part) is object else part for part in key)
