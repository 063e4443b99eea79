"""Grouping, flattening and printing plain values."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


Key = TypeVar("Key", bound=Hashable)


def group_by(items: Iterable[T], key: Callable[[T], Key]) -> dict[Key, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """{'train': {'lr': 1}} -> {'train.lr': 1}. A dataclass counts as a dict of its fields."""
    flat = {}
    for key, value in values.items():
        if isinstance(value, dict) or hasattr(value, "__dataclass_fields__"):
            flat.update(flatten(value if isinstance(value, dict) else vars(value), f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def show_bytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.{int(size < 1e7)}f} MB"


def show_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.{int(seconds < 600)}f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


def show_value(value: Any) -> str:
    """As it would be typed."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, list):
        return f"[{','.join(map(show_value, value))}]"
    return f"{value:.10g}" if isinstance(value, float) else str(value)
