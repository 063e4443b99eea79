"""Work that the jobs of one command need not repeat, such as reading a file. Nothing is kept beyond that command."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")

_KEPT = 16  # values of each kind, so that a long sweep does not hold all the data that it has read

_memory: dict[str, dict[Hashable, Any]] | None = None


@contextmanager
def remembering() -> Iterator[None]:
    global _memory
    outer = _memory
    _memory = {} if outer is None else outer
    try:
        yield
    finally:
        _memory = outer


def remembered(kind: str, key: Callable[[], Hashable | None], compute: Callable[[], T]) -> T:
    """Inside `remembering`, compute a value once for each key. That must cover all its inputs, or else be None."""
    if _memory is None or (name := key()) is None:
        return compute()
    values = _memory.setdefault(kind, {})
    value = values.pop(name) if name in values else compute()
    values[name] = value  # as the most recent
    if len(values) > _KEPT:
        del values[next(iter(values))]
    return value
