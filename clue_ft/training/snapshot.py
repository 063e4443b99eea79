"""Remembering what some objects hold, at any depth, so that a trial pass can be undone in place."""

import copy
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch

from clue_ft.methods.base import State
from clue_ft.plugins.locations import is_library
from clue_ft.plugins.traits import HasTraits


class Snapshot:
    """Everything keeps its identity, since a hook or a closure may refer to it too."""

    def __init__(self, roots: Iterable[Any], left_out: Iterable[Any]) -> None:
        self._undo: list[Callable[[], Any]] = []
        seen = {id(value): value for value in left_out}  # holding each value keeps its id from being used again
        pending = list(roots)
        while pending:
            value = pending.pop()
            if id(value) not in seen and not isinstance(value, str | int | float | type | ModuleType):
                seen[id(value)] = value
                pending += self._remember(value)

    @torch.no_grad()
    def restore(self) -> None:
        for undo in self._undo:
            undo()

    def _remember(self, value: Any) -> Iterable[Any]:
        """Note how to put the value back, and return what it holds."""
        if isinstance(value, torch.Tensor):
            if value.is_leaf:
                self._undo.append(partial(_refill_tensor, value, value.detach().clone()))
        elif isinstance(value, np.ndarray):
            if value.flags.writeable:
                self._undo.append(partial(np.copyto, value, value.copy()))
        elif isinstance(value, np.random.RandomState | torch.Generator):
            self._undo.append(partial(value.set_state, value.get_state()))  # type: ignore[arg-type]
        elif isinstance(value, np.random.Generator):
            self._undo.append(partial(setattr, value.bit_generator, "state", value.bit_generator.state))
        elif isinstance(value, random.Random):
            self._undo.append(partial(value.setstate, value.getstate()))
        elif isinstance(value, list | dict | set | deque):
            self._undo.append(partial(_refill, value, copy.copy(value)))
            return value.values() if isinstance(value, dict) else value
        elif isinstance(value, tuple):
            return value
        elif isinstance(value, partial):
            return value.func, value.args, value.keywords
        elif isinstance(value, FunctionType):
            return () if is_library(value.__code__.co_filename) else self._remember_variables(value)
        elif isinstance(value, torch.nn.Module) or not _is_of_a_library(value):
            members = [member for cls in type(value).__mro__ for member in vars(cls).values()]
            return [getattr(value, "__dict__", None), *(each for each in members if isinstance(each, FunctionType))]
        return ()

    def _remember_variables(self, function: FunctionType) -> list[Any]:
        """The globals that it names, and its closure."""
        namespace = function.__globals__
        named = {name: namespace[name] for name in function.__code__.co_names if name in namespace}
        self._undo.append(partial(namespace.update, named))
        held = [vars(function), function.__defaults__, *named.values()]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # not assigned yet
                held.append(cell.cell_contents)
                self._undo.append(partial(setattr, cell, "cell_contents", cell.cell_contents))
        return held


def _is_of_a_library(value: Any) -> bool:
    """Such as a logger, a thread or an open file, whose insides are not ours to wind back."""
    file = getattr(sys.modules.get(type(value).__module__), "__file__", None)
    is_plain_holder = isinstance(value, HasTraits | State | SimpleNamespace)
    return bool(file and is_library(file)) and not is_plain_holder


def _refill(container: Any, content: Any) -> None:
    container.clear()
    if isinstance(container, list | deque):
        container.extend(content)
    else:
        container.update(content)


def _refill_tensor(tensor: torch.Tensor, content: torch.Tensor) -> None:
    if tensor.shape != content.shape:
        tensor.data = content.clone()
    elif not tensor.equal(content):  # an expanded tensor cannot be written to
        tensor.copy_(content)
