"""Nested state dicts as JSON and a flat table of tensors, which safetensors can store without pickle."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clue_ft.utils.errors import UserError

Tensors = dict[str, Tensor]

_PREFIX = "state:"  # no parameter's name has a colon


def pack(value: Any, tensors: Tensors) -> Any:
    """Move the tensors into `tensors`. Containers are tagged, so that tuples and integer keys survive JSON."""
    if torch.is_tensor(value):
        tensors[name := f"{_PREFIX}{len(tensors)}"] = value
        return {"tensor": name}
    if isinstance(value, Mapping):
        return {"dict": [[pack(key, tensors), pack(item, tensors)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return {"tuple" if isinstance(value, tuple) else "list": [pack(item, tensors) for item in value]}
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(type(value).__name__)


def unpack(packed: Any, tensors: Tensors) -> Any:
    if not isinstance(packed, dict):
        return packed
    ((kind, content),) = packed.items()
    if kind == "tensor":
        return tensors.pop(content)
    if kind == "dict":
        return {unpack(key, tensors): unpack(item, tensors) for key, item in content}
    return (tuple if kind == "tuple" else list)(unpack(item, tensors) for item in content)


def check_storable(key: str, value: Any) -> None:
    try:
        pack(value, {})
    except TypeError as error:
        raise UserError(f"{key}: expected only tensors and JSON values, got {error}.") from None
