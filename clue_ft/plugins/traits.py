"""Traits: what a head or a method says about itself, so that nothing else need know its name or its author.

A class declares them as keywords: `class Contrastive(Method, couples_examples=True)`. For each trait, the nearest class
decides that either declares it or overrides a hook on which it depends. An override gives the cautious value.
"""

import functools
import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

from clue_ft.utils.errors import unknown

_DECLARED = "_declared_traits"


@dataclass(frozen=True, kw_only=True)
class Traits:
    """How a head or a method treats the model in training. Each default is the cautious value."""

    couples_examples: bool | None = None
    """Whether its loss depends on which examples share a pass. If None, that is tested before training."""
    calls_model_freely: bool = True
    """It may call parts of the model, leave weights unused or train its own, which rules out the DDP wrapper."""
    changes_what_trains: bool = True
    """It may unfreeze or overwrite a frozen weight, so a copy of those is kept in memory to compare with."""
    uses_mask: bool = True
    """It may read or edit `attention_mask`, which the padding-free path otherwise leaves out."""
    state_per_process: bool = True
    """Its `state_dict` may differ between processes, so each one's is saved."""
    batches_follow_training: bool = True
    """Its batches may depend on how training has gone, so none is prepared ahead."""

    @property
    def may_do_anything(self) -> bool:
        return self.calls_model_freely or self.changes_what_trains

    @staticmethod
    def of_all(parts: Iterable["Traits"]) -> "Traits":
        """The traits of several parts that train together."""
        parts = list(parts)
        combined: dict[str, Any] = {name: any(getattr(part, name) for part in parts) for name in PLAIN_TRAINING}
        if not combined["couples_examples"] and any(part.couples_examples is None for part in parts):
            combined["couples_examples"] = None
        return Traits(**combined)


PLAIN_TRAINING: Mapping[str, Any] = {field.name: False for field in fields(Traits)}  # needs no precaution


@dataclass(frozen=True, kw_only=True)
class HeadTraits(Traits):
    """What a head is. Runs record it in result.json, so that reports need not import the head."""

    answers: tuple[str, ...] = ()
    """The values of `task.answer` that it can give. If empty, `supports` alone decides."""
    predicts: bool = True
    """False for a head that only pretrains, and so has no dev or test set."""
    needs: str | None = None
    """`masked_lm` or `decoder`, if it uses the checkpoint's pretrained language-model head."""
    zero_shot: bool = False
    """Whether it answers without training. Reports give such untrained runs a row of their own."""
    class_targets: bool = True
    """False if its targets are not classes, but an answer's tokens, say. Class weights and a teacher are refused."""
    generates: bool | None = None
    """Whether it writes its answers. If None, a change in any of the checkpoint's chat templates gives a new run."""
    reads_all_positions: bool = True
    """False if it reads one position of each sequence, which lets the last layer skip the others."""
    fallback: str | None = None
    """The built-in head that replaces it on a model which cannot encode several options in one pass."""
    export: str | None = None
    """The built-in head whose inputs and decoding it has. `export` writes code for those."""
    stock_model: bool = False
    """Whether a `transformers` class alone computes its logits. Otherwise it is exported as ONNX only."""


class HasTraits:
    """The base of `Head` and `Method`."""

    _traits_type: ClassVar[type[Traits]] = Traits
    _voided_by: ClassVar[Mapping[str, tuple[str, ...]]] = {}  # for each trait, the hooks on which it depends

    def __init_subclass__(cls, **traits: Any) -> None:
        super().__init_subclass__()
        if traits:  # any attribute would count in the hash of a class that is passed as an object
            setattr(cls, _DECLARED, cls._checked_traits(traits))

    def declare(self, **traits: Any) -> Self:
        """Declare traits of this object alone, where they depend on its arguments."""
        vars(self)[_DECLARED] = vars(self).get(_DECLARED, {}) | self._checked_traits(traits)
        return self

    @classmethod
    def _checked_traits(cls, traits: dict[str, Any]) -> dict[str, Any]:
        known = [field.name for field in fields(cls._traits_type)]
        if mistyped := traits.keys() - known:
            raise unknown(f"trait of {cls.__name__} called", min(mistyped), known)
        return {name: (value,) if name == "answers" and type(value) is str else value for name, value in traits.items()}


def traits_of(part: Any) -> Any:
    """Return the traits of a head or a method, or of its class."""
    part = part.func if isinstance(part, functools.partial) else part
    cls = part if inspect.isclass(part) else type(part)
    if not issubclass(cls, HasTraits):  # a function that will make a head
        return HeadTraits()
    namespaces: list[Mapping[str, Any]] = [vars(base) for base in cls.__mro__]
    if part is not cls:
        own = {name: value for name, value in vars(part).items() if callable(value) or name == _DECLARED}
        namespaces.insert(0, own)
    found = {}
    for field in fields(cls._traits_type):
        for namespace in namespaces:
            if field.name in namespace.get(_DECLARED, {}):
                found[field.name] = namespace[_DECLARED][field.name]
                break
            if any(hook in namespace for hook in cls._voided_by.get(field.name, ())):
                break
    return cls._traits_type(**found)
