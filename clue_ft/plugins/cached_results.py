"""What a function under `functools.cache` or `lru_cache` holds. A script may change a result that it was given."""

import functools
import gc
from dataclasses import dataclass
from itertools import pairwise
from typing import Any


@dataclass
class CachedResults:
    by_arguments: dict[Any, Any]

    @classmethod
    def of(cls, function: Any) -> "CachedResults":
        table = _table_of(function)
        if function.cache_info().maxsize is None:
            return cls(dict(table))
        # With a limit, the table holds links, and the garbage collector lists each key just before its result.
        following = {id(part): after for part, after in reversed(list(pairwise(gc.get_referents(function))))}
        return cls({key: following[id(key)] for key in table})

    def held_by(self, function: Any) -> Any:
        """A cache of the same function that begins with these results."""
        cached = functools.lru_cache(None, function.cache_parameters()["typed"])(function.__wrapped__)
        _table_of(cached).update({_as_key(key): result for key, result in self.by_arguments.items()})
        return cached


def is_cached(function: Any) -> bool:
    return hasattr(type(function), "cache_info")


def _table_of(function: Any) -> dict[Any, Any]:
    """The cache has no public view."""
    return [part for part in gc.get_referents(function) if type(part) is dict and part is not vars(function)][-1]


def _as_key(key: Any) -> Any:
    """A bare object marks where the keyword arguments begin, and each process has its own."""
    if not isinstance(key, tuple):
        return key
    probe = functools.cache(dict)
    probe(keyword=None)
    [(mark, *_)] = _table_of(probe)
    return tuple(mark if type(part) is object else part for part in key)
