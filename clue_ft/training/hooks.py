"""Running the hooks of a list of methods, and checking what they return."""

import inspect
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clue_ft.data.examples import Example
from clue_ft.heads.base import Batch, Feature
from clue_ft.methods.base import HOOKS, Backward, ComputeLoss, Method, ParamGroups, State, overrides
from clue_ft.plugins.plugin import check_signature
from clue_ft.training.distributed import Processes
from clue_ft.training.seeds import seed_from
from clue_ft.training.state_dicts import check_storable
from clue_ft.utils.errors import UserError, nearest, unexpected

Transform = Callable[[list[Example], int], list[Example]]  # one update's examples, and its step
Sample = Callable[[int], np.ndarray]  # an epoch -> indices into the training examples

# Apart from the streams of the order and the masking, whose keys are small numbers.
_TRANSFORM_STREAM = 2**31
_SAMPLE_STREAM = 2**31 + 1


class Hooks:
    """Calls each hook on the methods that override it, in their order."""

    def __init__(self, methods: dict[str, Method], state: State) -> None:
        self.methods = methods
        self._states = dict.fromkeys(methods, state)
        self._having = {hook: {key: m for key, m in methods.items() if overrides(m, hook)} for hook in HOOKS}

    @classmethod
    def of_all(cls, parts: Sequence["Hooks"], state: State) -> "Hooks":
        """Several tasks' methods, each of which keeps the state that it has."""
        joined = cls({key: method for part in parts for key, method in part.methods.items()}, state)
        joined._states = {key: own for part in parts for key, own in part._states.items()}
        return joined

    def has(self, hook: str) -> bool:
        return bool(self._having[hook])

    def call(self, hook: str) -> None:
        for key, method in self._having[hook].items():
            getattr(method, hook)(self._states[key])

    def param_groups(self, groups: ParamGroups) -> ParamGroups:
        for key, method in self._having["param_groups"].items():
            groups = method.param_groups(groups, self._states[key])
            if not _is_list_of(groups, dict):
                raise unexpected(f"{key}.param_groups", "a list of parameter groups", groups)
        return groups

    def extend_batch(self, batch: Batch, features: Sequence[Feature]) -> Batch:
        for key, method in self._having["extend_batch"].items():
            if not isinstance(batch := method.extend_batch(batch, features), dict):
                raise unexpected(f"{key}.extend_batch", "the batch, a dict", batch)
        return batch

    def wrap_loss(self, inner: ComputeLoss) -> ComputeLoss:
        def wrapped(key: str, method: Method, inner: ComputeLoss, batch: Batch) -> Any:
            found = method.compute_loss(inner, batch, self._states[key])
            if not isinstance(found, tuple) or len(found) != 2:
                raise unexpected(f"{key}.compute_loss", "the pair (loss, logits)", found)
            return checked_loss(f"{key}.compute_loss", found[0]), found[1]

        for key, method in self._having["compute_loss"].items():
            inner = partial(wrapped, key, method, inner)
        return inner

    def wrap_backward(self, inner: Backward) -> Backward:
        def wrapped(key: str, method: Method, inner: Backward, batch: Batch, weight: float, sync: bool) -> Tensor:
            loss = method.backward(inner, batch, weight, sync, self._states[key])
            return checked_loss(f"{key}.backward", loss).detach()

        for key, method in self._having["backward"].items():
            inner = partial(wrapped, key, method, inner)
        return inner

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        with ExitStack() as stack:
            for key, method in self._having["evaluating"].items():
                if not isinstance(context := method.evaluating(self._states[key]), AbstractContextManager):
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
            if broken := [example for example in examples if not can_learn(example)]:
                raise UserError(
                    f"{key}.transform: example {broken[0].id} has lost its gold answer, or its offsets no longer fit "
                    "its text. Move them with the text."
                )
        return examples

    return transform if transforming else None


def compose_samples(
    methods: dict[str, Method], examples: Sequence[Example], seed: int, processes: Processes
) -> Sample | None:
    """Each method chooses among what the one before it chose."""
    sampling = {key: method for key, method in methods.items() if overrides(method, "sample")}

    def sample(epoch: int) -> np.ndarray:
        order = np.arange(len(examples))
        for key, method in sampling.items():
            stream = [seed, epoch, _SAMPLE_STREAM, zlib.crc32(key.encode())]
            seed_from(*stream)
            chosen = method.sample([examples[index] for index in order.tolist()], epoch, np.random.RandomState(stream))
            order = order[_checked_indices(f"{key}.sample", chosen, len(order))]
            if len(set(processes.gather(zlib.crc32(order.tobytes())))) > 1:
                raise UserError(
                    f"{key}.sample gave each process another order for epoch {epoch}. Each sees only its own "
                    "micro-batches, so share what it has measured with torch.distributed, or use one process."
                )
        return order

    return sample if sampling else None


def _checked_indices(key: str, chosen: Any, count: int) -> np.ndarray:
    items = chosen.tolist() if hasattr(chosen, "tolist") else chosen
    items = list(items) if isinstance(items, Iterable) else items
    is_list = isinstance(items, list) and bool(items)
    if not is_list or any(isinstance(item, bool) or not isinstance(item, Integral) for item in items):
        raise unexpected(key, "one or more indices into `examples`, as whole numbers", items)
    if outside := [item for item in items if not 0 <= item < count]:
        raise UserError(f"{key}: expected indices from 0 to {count - 1:,}, got {outside[0]}.")
    return np.array(items, dtype=np.int64)


def check_hooks(key: str, method: Any) -> Method:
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
        meant = nearest(name, HOOKS, 0.85) if inspect.isfunction(getattr(type(method), name)) else None
        if meant and meant not in hooks and (meant != "sample" or not hooks):  # a helper may be called `sampler`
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
