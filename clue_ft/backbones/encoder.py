"""A bidirectional encoder of the BERT kind as a backbone."""

import copy
import logging
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch.utils._pytree import tree_map_only

from clue_ft.backbones import cuda_graphs, linear, unpadded
from clue_ft.backbones.attention import has_flash
from clue_ft.backbones.base import Backbone
from clue_ft.backbones.checkpoint import locate_tokenizer
from clue_ft.backbones.families import FAMILIES
from clue_ft.backbones.loading import first_position, load_config, load_model
from clue_ft.backbones.packing import Packing, attention_mask
from clue_ft.backbones.tokenizer import TokenSequence, load_tokenizer
from clue_ft.config.schema import ModelConfig
from clue_ft.utils.errors import UserError, first_line

_LAYER = re.compile(r"\.layers?\.(\d+)\.")

log = logging.getLogger(__name__)


class Encoder(Backbone):
    def __init__(
        self, checkpoint: Path, settings: ModelConfig, to_simplified: bool = False, unpad: bool = True
    ) -> None:
        """Reads the config and the tokenizer. The weights wait for `load`."""
        self._checkpoint, self._settings, self._unpad = checkpoint, settings, unpad
        self.config = load_config(checkpoint, settings)
        self.tokenizer = load_tokenizer(locate_tokenizer(settings, checkpoint), settings, self.config, to_simplified)

    def load(self, auto_class: Any = None, labels: Sequence[str] = (), pretrained_head: bool = False) -> Any:
        linear.limit_kernel_caches()
        auto_class, config = auto_class or transformers.AutoModel, copy.deepcopy(self.config)
        self.model = load_model(self._checkpoint, self._settings, config, auto_class, labels, pretrained_head)
        self.loaded_tensors = [*self.model.parameters(), *self.model.buffers()]
        self.unpadded = self._unpad and self.config.model_type in FAMILIES
        self.verify(nullcontext)
        return self.model

    @property
    def can_branch(self) -> bool:
        return self.config.model_type in FAMILIES

    def uncut(self) -> Backbone:
        if self._settings.num_layers is None:
            return self
        return Encoder(self._checkpoint, replace(self._settings, num_layers=None), unpad=self._unpad)

    def pooling_position(self, row: TokenSequence) -> int:
        return len(row.ids) - 1 if self.tokenizer.pads_left else 0

    def layer_depths(self) -> dict[torch.nn.Parameter, int]:
        named = {f".{name}": parameter for name, parameter in self.model.base_model.named_parameters()}
        layers = {name: int(match[1]) for name in named if (match := _LAYER.search(name))}
        count = max(layers.values(), default=0) + 1

        def depth(name: str) -> int:
            if name in layers:
                return count - layers[name]
            return count + 1 if "embed" in name else int("albert_layers" in name)  # ALBERT's layers are all one

        return {parameter: depth(name) for name, parameter in named.items()}

    def optimize(self, compiled: bool, checkpointed: bool, graphed: bool = False) -> None:
        if not compiled:
            linear.install(self.model)
        if graphed and not (graphed := self.unpadded and cuda_graphs.can_capture(self.model.device)):
            log.warning("train.cuda_graphs is not used: it needs an NVIDIA GPU and the padding-free path.")
        if self.unpadded:
            unpadded.install(self.model, compiled, checkpointed, graphed)
            self.model.base_model.register_forward_pre_hook(unpadded.choose_path, with_kwargs=True)
            return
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

    def fixed_weights(self) -> AbstractContextManager[Any]:
        return linear.prepacking_weights()

    def inputs(self, rows: Sequence[TokenSequence], positions: np.ndarray | None = None) -> dict[str, Any]:
        return self._inputs(rows, positions, self.unpadded)

    def token_mask(self, rows: Sequence[TokenSequence]) -> np.ndarray:
        lengths = np.array([len(row.ids) for row in rows])
        mask = np.arange(lengths.max()) < lengths[:, None]
        return mask[:, ::-1].copy() if self.tokenizer.pads_left else mask

    def _inputs(self, rows: Sequence[TokenSequence], positions: np.ndarray | None, unpad: bool) -> dict[str, Any]:
        mask = self.token_mask(rows)

        def padded(parts: list[np.ndarray], filler: int) -> torch.Tensor:
            values = np.full(mask.shape, filler, dtype=np.int64)
            values[mask] = np.concatenate(parts)
            return torch.from_numpy(values)

        inputs: dict[str, Any] = {"input_ids": padded([row.ids for row in rows], self.tokenizer.pad_id)}
        if "token_type_ids" in self.tokenizer.hf_tokenizer.model_input_names:
            inputs["token_type_ids"] = padded([row.segments for row in rows], 0)
        branches = None
        if parts := [row.branches for row in rows if row.branches is not None]:
            branches, first = padded(parts, 0), first_position(self.config)
            inputs["position_ids"] = padded([first + _branching_positions(part) for part in parts], 0)
        if self.always_masks or not unpad:
            inputs["attention_mask"] = attention_mask(torch.from_numpy(mask), branches)
        if not unpad:
            return inputs
        lengths = [len(row.ids) for row in rows]
        starts = np.cumsum([0, *lengths[:-1]])
        wanted = None if positions is None else torch.from_numpy((starts[:, None] + positions).ravel())
        return inputs | {"packing": Packing.of(lengths, self.flash)._replace(positions=wanted, branches=branches)}

    def verify(self, autocast: Callable[[], AbstractContextManager[Any]]) -> None:
        with autocast():
            device = self.model.device
            self.flash = self.unpadded and has_flash(device) and torch.is_autocast_enabled(device.type)
        if self.flash and (problem := self._unpadded_problem(autocast)):
            log.warning("Running without variable-length flash attention, which fails here: %s.", problem)
            self.flash = False
        if self.unpadded and not self.flash and (problem := self._unpadded_problem(autocast)):
            log.warning("Running with padding, since the padding-free path does not fit this model here: %s.", problem)
            self.unpadded = False

    def _unpadded_problem(self, autocast: Callable[[], AbstractContextManager[Any]]) -> str | None:
        """The path leans on the insides of `transformers` and on the device's kernels, so it has to prove itself.

        Rounding differs with the precision and the model, so it may err a few times as much as the stock model does.
        """
        exact = self._probe(unpad=False, autocast=nullcontext)
        stock = exact if autocast is nullcontext else self._probe(False, autocast)
        try:
            unpadded.install(self.model)
            found = self._probe(True, autocast)
        except (AttributeError, TypeError, RuntimeError) as error:
            return first_line(error)
        slack = 1e-3 if self.model.device.type == "cpu" else 0.02  # on a GPU even fp32 is rounded, to TF32
        parts = zip(found, stock, exact, strict=True)
        if all(ours.dist(true) <= 4 * theirs.dist(true) + slack * true.norm() for ours, theirs, true in parts):
            return None
        return "its output or gradient differs from the stock model's"

    @torch.enable_grad()
    def _probe(self, unpad: bool, autocast: Callable[[], AbstractContextManager[Any]]) -> list[torch.Tensor]:
        """Two texts' outputs at two positions, and their gradient in the lowest layer. Draws no random number."""
        rows = [self.tokenizer.single.fill(ids[:6]) for ids in self.tokenizer.ids(["我在这里有一个人", "是的"])]
        base, positions = self.model.base_model.eval(), np.array([[0, 2], [0, 2]])
        inputs = tree_map_only(
            torch.Tensor, lambda tensor: tensor.to(base.device), self._inputs(rows, positions, unpad)
        )
        with autocast():
            outputs = base(**inputs)[0][:, positions[0]].float()
        lowest = FAMILIES[self.config.model_type](base.encoder)[0].value
        # Not their plain sum, which the last layer's norm makes constant.
        return [outputs.detach(), *torch.autograd.grad(outputs[..., ::2].sum(), list(lowest.parameters()))]


def _branching_positions(branches: np.ndarray) -> np.ndarray:
    """Each branch is numbered as if it alone followed the prefix: 0 0 1 1 2 2 -> 0 1 2 3 2 3."""
    in_branch = np.arange(len(branches)) - np.searchsorted(branches, branches)
    return in_branch + (branches > 0) * np.count_nonzero(branches == 0)
