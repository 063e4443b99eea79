"""Running the hooks of a list of methods, and checking what they return."""

import inspect
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clue_ft.data.examples import Example
from clue_ft.heads.base import Batch, Feature
from clue_ft.methods.base import HOOKS, Backward, ComputeLoss, Method, ParamGroups, State, overrides
from clue_ft.plugins.plugin import check_signature
from clue_ft.training.state_dicts import check_storable
from clue_ft.utils.errors import UserError, nearest, unexpected

Transform = Callable[[list[Example], int], list[Example]]  # one update's examples, and its step

_TRANSFORM_STREAM = 2**31  # apart from the streams of the order and the masking, whose keys are small numbers


class Hooks:
    """Calls each hook on the methods that override it, in their order."""

    def __init__(self, methods: dict[str, Method], state: State) -> None:
        self.methods, self._state = methods, state
        self._having = {hook: {key: m for key, m in methods.items() if overrides(m, hook)} for hook in HOOKS}

    def has(self, hook: str) -> bool:
        return bool(self._having[hook])

    def call(self, hook: str) -> None:
        for method in self._having[hook].values():
            getattr(method, hook)(self._state)

    def param_groups(self, groups: ParamGroups) -> ParamGroups:
        for key, method in self._having["param_groups"].items():
            groups = method.param_groups(groups, self._state)
            if not _is_list_of(groups, dict):
                raise unexpected(f"{key}.param_groups", "a list of parameter groups", groups)
        return groups

    def extend_batch(self, batch: Batch, features: Sequence[Feature]) -> Batch:
        for key, method in self._having["extend_batch"].items():
            if not isinstance(batch := method.extend_batch(batch, features), dict):
                raise unexpected(f"{key}.extend_batch", "the batch, a dict", batch)
        return batch

    def wrap_loss(self, inner: ComputeLoss) -> ComputeLoss:
        def wrapped(key: str, method: Method, inner: ComputeLoss, batch: Batch, _state: Any = None) -> Any:
            found = method.compute_loss(inner, batch, self._state)
            if not isinstance(found, tuple) or len(found) != 2:
                raise unexpected(f"{key}.compute_loss", "the pair (loss, logits)", found)
            return checked_loss(f"{key}.compute_loss", found[0]), found[1]

        for key, method in self._having["compute_loss"].items():
            inner = partial(wrapped, key, method, inner)
        return inner

    def wrap_backward(self, inner: Backward) -> Backward:
        def wrapped(
            key: str, method: Method, inner: Backward, batch: Batch, weight: float, sync: bool, _state: Any = None
        ) -> Tensor:
            return checked_loss(f"{key}.backward", method.backward(inner, batch, weight, sync, self._state)).detach()

        for key, method in self._having["backward"].items():
            inner = partial(wrapped, key, method, inner)
        return inner

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        with ExitStack() as stack:
            for key, method in self._having["evaluating"].items():
                if not isinstance(context := method.evaluating(self._state), AbstractContextManager):
                    raise unexpected(f"{key}.evaluating", "a context manager", context)
                stack.enter_context(context)
            yield

    def state_dicts(self) -> dict[str, Any]:
        states = {key: method.state_dict() for key, method in self._having["state_dict"].items()}
        for key, state in states.items():
            if not isinstance(state, Mapping):
                raise unexpected(f"{key}.state_dict", "a dict", state)
            check_storable(f"{key}.state_dict", state)
        return states

    def load_state_dicts(self, states: dict[str, Any]) -> None:
        for key, state in states.items():
            self.methods[key].load_state_dict(state)


def compose_transforms(methods: dict[str, Method], seed: int, can_learn: Callable[[Example], bool]) -> Transform | None:
    """Each method draws from a stream of its own, so that adding one leaves the others' draws alone."""
    transforming = {key: method for key, method in methods.items() if overrides(method, "transform")}

    def transform(examples: list[Example], step: int) -> list[Example]:
        example_type = type(examples[0])
        for key, method in transforming.items():
            stream = np.random.RandomState([seed, step, _TRANSFORM_STREAM, zlib.crc32(key.encode())])
            examples = method.transform(examples, stream)
            if not _is_list_of(examples, example_type):
                raise unexpected(f"{key}.transform", f"a list of one or more {example_type.__name__}", examples)
            for example in (example for example in examples if not can_learn(example)):
                raise UserError(
                    f"{key}.transform: example {example.id} has lost its gold answer, or its offsets no longer fit "
                    "its text. Move them with the text."
                )
        return examples

    return transform if transforming else None


def check_method(key: str, method: Any) -> Method:
    """Refuse, before any training, a method whose hooks would fail or would never be called."""
    if not isinstance(method, Method):
        raise unexpected(key, "an instance of a subclass of clue_ft.Method", method)
    hooks = [hook for hook in HOOKS if overrides(method, hook)]
    for hook in hooks:
        _, *parameters = inspect.signature(getattr(Method, hook)).parameters
        check_signature(key, getattr(method, hook), f"({', '.join(parameters)})", *parameters)
    if ("state_dict" in hooks) != ("load_state_dict" in hooks):
        raise UserError(f"{key}: expected both state_dict and load_state_dict, or a resumed run would lose its state.")
    for name in (name for name in dir(type(method)) if name not in HOOKS and not name.startswith("_")):
        if (
            inspect.isfunction(getattr(type(method), name))
            and (meant := nearest(name, HOOKS, 0.85))
            and meant not in hooks
        ):
            raise UserError(f"{key}: {name} is no hook, so it would never be called. Did you mean {meant}?")
    if not hooks:
        raise UserError(f"{key} overrides no hook, so it would do nothing. The hooks are {', '.join(HOOKS)}.")
    return method


def checked_loss(key: str, loss: Any) -> Tensor:
    if not torch.is_tensor(loss) or loss.ndim:
        raise unexpected(key, "the loss as a scalar tensor, summed over the batch", loss)
    return loss


def _is_list_of(value: Any, item_type: type) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(item, item_type) for item in value)
