"""A bidirectional encoder of the BERT kind as a backbone."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from clue_ft.backbones import cuda_graphs, linear, unpadded
from clue_ft.backbones.attention import has_flash
from clue_ft.backbones.families import FAMILIES
from clue_ft.backbones.loading import first_position
from clue_ft.backbones.packing import Packing, attention_mask, branching_positions
from clue_ft.backbones.tokenizer import TokenSequence
from clue_ft.backbones.transformer import Autocast, Transformer

log = logging.getLogger(__name__)


class Encoder(Transformer):
    @property
    def can_branch(self) -> bool:
        return self.config.model_type in FAMILIES

    @property
    def _has_unpadded_path(self) -> bool:
        return self.config.model_type in FAMILIES

    def _install(self) -> None:
        unpadded.install(self.model)

    def pooling_position(self, row: TokenSequence) -> int:
        return len(row.ids) - 1 if self.tokenizer.pads_left else 0

    def optimize(self, compiled: bool, checkpointed: bool, graphed: bool = False) -> None:
        if not compiled:
            linear.install(self.model)
        if graphed and not (graphed := self.unpadded and cuda_graphs.can_capture(self.model.device)):
            log.warning("train.cuda_graphs is not used: it needs an NVIDIA GPU and the padding-free path.")
        if self.unpadded:
            unpadded.install(self.model, compiled, checkpointed, graphed)
            unpadded.watch_calls(self.model)
        else:
            self._optimize_stock(compiled, checkpointed)

    def inputs(self, rows: Sequence[TokenSequence], positions: np.ndarray | None = None) -> dict[str, Any]:
        return self._inputs(rows, positions, self.unpadded)

    def _inputs(self, rows: Sequence[TokenSequence], positions: np.ndarray | None, unpad: bool) -> dict[str, Any]:
        mask = self.token_mask(rows)

        def padded(parts: list[np.ndarray], filler: int) -> torch.Tensor:
            return self._padded(parts, mask, filler)

        inputs: dict[str, Any] = {"input_ids": padded([row.ids for row in rows], self.tokenizer.pad_id)}
        if "token_type_ids" in self.tokenizer.hf_tokenizer.model_input_names:
            inputs["token_type_ids"] = padded([row.segments for row in rows], 0)
        branches = None
        if parts := [row.branches for row in rows if row.branches is not None]:
            branches, first = padded(parts, 0), first_position(self.config)
            inputs["position_ids"] = padded([first + branching_positions(part) for part in parts], 0)
        if self.gives_mask or not unpad:
            inputs["attention_mask"] = attention_mask(torch.from_numpy(mask), branches)
        if not unpad:
            return inputs
        lengths = [len(row.ids) for row in rows]
        starts = np.cumsum([0, *lengths[:-1]])
        wanted = None if positions is None else torch.from_numpy((starts[:, None] + positions).ravel())
        return inputs | {"packing": Packing.of(lengths, self.flash)._replace(positions=wanted, branches=branches)}

    def verify(self, autocast: Autocast) -> None:
        with autocast():
            device = self.model.device
            self.flash = self.unpadded and has_flash(device) and torch.is_autocast_enabled(device.type)
        if self.flash and (problem := self._unpadded_problem(autocast)):
            log.warning("Running without variable-length flash attention, which fails here: %s.", problem)
            self.flash = False
        super().verify(autocast)

    @torch.enable_grad()
    def _probe(self, texts: Sequence[str], unpad: bool, autocast: Autocast) -> list[torch.Tensor]:
        """Two texts' outputs at two positions, and their gradient in the lowest layer. Draws no random number."""
        rows = [self.tokenizer.single.fill(ids[:6]) for ids in self.tokenizer.ids(texts)]
        base, positions = self.model.base_model.eval(), np.array([[0, 2], [0, 2]])
        inputs = tree_map_only(
            torch.Tensor, lambda tensor: tensor.to(base.device), self._inputs(rows, positions, unpad)
        )
        with autocast():
            outputs = base(**inputs)[0][:, positions[0]].float()
        lowest = FAMILIES[self.config.model_type](base.encoder)[0].value
        # Not their plain sum, which the last layer's norm makes constant.
        return [outputs.detach(), *torch.autograd.grad(outputs[..., ::2].sum(), list(lowest.parameters()))]
