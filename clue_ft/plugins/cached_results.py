"""What a function under `functools.cache` or `lru_cache` holds. A script may change a result that it was given."""

import gc
from typing import Any, NoReturn


class CachedResults:
    def __init__(self, function: Any) -> None:
        # The cache has no public view. One without a limit keeps its results in a dict, and any other by themselves.
        parts = [part for part in gc.get_referents(function) if part is not vars(function) and not callable(part)]
        self.values = [*parts, *(value for part in parts if isinstance(part, dict) for value in part.values())]

    def __reduce__(self) -> NoReturn:
        raise TypeError("your script changes a result in its cache")


def is_cached(function: Any) -> bool:
    return hasattr(type(function), "cache_info")
