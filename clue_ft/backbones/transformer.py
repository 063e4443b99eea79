"""What encoders and decoders share: a stock `transformers` model, and a padding-free path that must prove itself."""

import copy
import logging
import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import transformers

from clue_ft.backbones import linear
from clue_ft.backbones.base import Backbone
from clue_ft.backbones.checks.weights import LAYER
from clue_ft.backbones.loading import load_config, load_model
from clue_ft.backbones.tokenizer import Tokenizer, TokenSequence
from clue_ft.config.schema import ModelConfig
from clue_ft.utils.errors import UserError, first_line, is_out_of_memory
from clue_ft.utils.memo import remembered

Autocast = Callable[[], AbstractContextManager[Any]]

_EMBEDDING = re.compile(r"embed|\.w[tp]e\.")

_PROBES = (
    ("我在这里有一个人", "是的"),
    ("他们今天不去学校", "为什么"),
    ("这个问题很难回答", "好吧"),
    ("中国的大城市很多", "下雨了"),
    ("请你把门打开一下", "没有"),
    ("时间过得真是快啊", "再见"),
)

log = logging.getLogger(__name__)


class Transformer(Backbone):
    def __init__(self, checkpoint: Path, settings: ModelConfig, config: Any, tokenizer: Tokenizer, unpad: bool) -> None:
        """The weights wait for `load`."""
        self.checkpoint, self.settings, self._unpad = checkpoint, settings, unpad
        self.config, self.tokenizer = config, tokenizer

    def load(self, auto_class: Any = None, labels: Sequence[str] = (), pretrained_head: bool = False) -> Any:
        linear.limit_kernel_caches()
        self.auto_class, config = auto_class or transformers.AutoModel, copy.deepcopy(self.config)
        self.model = load_model(
            self.checkpoint, self.settings, config, self.auto_class, labels, pretrained_head, self.tokenizer.new_tokens
        )
        self.share_encoder()
        self.loaded_tensors = [*self.model.parameters(), *self.model.buffers()]
        self.unpadded = self._unpad and self._has_unpadded_path
        self.verify(nullcontext)
        return self.model

    def uncut(self) -> Backbone:
        return self if self.settings.num_layers is None else self._with_layers(None)

    def verify_apart(self, device: torch.device, autocast: Autocast) -> None:
        if self.unpadded:
            small = self._with_layers(min(2, self.config.num_hidden_layers))
            small.load().to(device)
            small.verify(autocast)
            self.unpadded, self.flash = small.unpadded, small.flash

    def _with_layers(self, count: int | None) -> Self:
        settings = replace(self.settings, num_layers=count)
        config = load_config(self.checkpoint, settings)
        return type(self)(self.checkpoint, settings, config, self.tokenizer, self._unpad)

    def layer_depths(self) -> dict[torch.nn.Parameter, int]:
        named = {f".{name}": parameter for name, parameter in self.model.base_model.named_parameters()}
        layers = {name: int(match[1]) for name in named if (match := LAYER.search(name))}
        count = max(layers.values(), default=0) + 1

        def depth(name: str) -> int:
            if name in layers:
                return count - layers[name]
            return count + 1 if _EMBEDDING.search(name) else int("albert_layers" in name)  # ALBERT's layers are all one

        return {parameter: depth(name) for name, parameter in named.items()}

    def fixed_weights(self) -> AbstractContextManager[Any]:
        return linear.prepacking_weights()

    def token_mask(self, rows: Sequence[TokenSequence]) -> np.ndarray:
        lengths = np.array([len(row.ids) for row in rows])
        mask = np.arange(lengths.max()) < lengths[:, None]
        return mask[:, ::-1].copy() if self.tokenizer.pads_left else mask

    @staticmethod
    def _padded(parts: list[np.ndarray], mask: np.ndarray, filler: int) -> torch.Tensor:
        values = np.full(mask.shape, filler, dtype=np.int64)
        values[mask] = np.concatenate(parts)
        return torch.from_numpy(values)

    def _optimize_stock(self, compiled: bool, checkpointed: bool) -> None:
        if checkpointed:
            try:  # by its name in the transformers at hand
                (
                    getattr(self.model, "activation_checkpointing_enable", None)
                    or self.model.gradient_checkpointing_enable
                )()
            except ValueError as error:
                raise UserError(f"{first_line(error)} Lower train.max_tokens instead.") from error
        if compiled:
            self.model.compile(dynamic=True)

    def verify(self, autocast: Autocast) -> None:
        if self.unpadded and not self.flash and (problem := self._unpadded_problem(autocast)):
            log.warning("Running with padding, since the padding-free path does not fit this model here: %s.", problem)
            self.unpadded = False

    def _unpadded_problem(self, autocast: Autocast) -> str | None:
        """The path leans on the insides of `transformers` and on the device's kernels, so it has to prove itself.

        Jobs of one command that have the same architecture, device and precision share one proof.
        """

        def key() -> str:
            with autocast():
                device = self.model.device
                precision = torch.is_autocast_enabled(device.type) and torch.get_autocast_dtype(device.type)
            architecture = self.model.config.to_dict() | {"_name_or_path": None}
            return repr((type(self.model), architecture, device, precision, self.flash))

        if (problem := remembered("proof", key, lambda: self._compare_paths(autocast))) is None:
            self._install()
        return problem

    def _compare_paths(self, autocast: Autocast) -> str | None:
        """Half precision now and then throws a text far off, so after one failure most of the other texts decide."""
        first, *others = _PROBES
        if (problem := self._compare_on(first, autocast)) is None:
            return None
        passed = sum(self._compare_on(texts, autocast) is None for texts in others)
        return None if passed > len(others) / 2 else problem

    def _compare_on(self, texts: Sequence[str], autocast: Autocast) -> str | None:
        """Rounding differs with the precision and the model, so ours may err a few times as much as the stock path."""
        exact = self._probe(texts, unpad=False, autocast=nullcontext)
        stock = exact if autocast is nullcontext else self._probe(texts, False, autocast)
        try:
            self._install()
            found = self._probe(texts, True, autocast)
        except (AttributeError, TypeError, ValueError, RuntimeError) as error:
            if is_out_of_memory(error):  # which says nothing about the path
                raise
            return first_line(error)
        slack = 1e-3 if self.model.device.type == "cpu" else 0.02  # on a GPU even fp32 is rounded, to TF32
        parts = zip(found, stock, exact, strict=True)
        if all(ours.dist(true) <= 4 * theirs.dist(true) + slack * true.norm() for ours, theirs, true in parts):
            return None
        return "its output or gradient differs from the stock model's"

    @property
    @abstractmethod
    def _has_unpadded_path(self) -> bool: ...

    @abstractmethod
    def _install(self) -> None:
        """Make the model take the padding-free path when it is called with a `packing`."""

    @abstractmethod
    def _probe(self, texts: Sequence[str], unpad: bool, autocast: Autocast) -> list[torch.Tensor]:
        """Outputs and gradients by which the two paths are compared. Draws no random number."""
