"""The base of the heads that use the pretrained masked-LM head."""

from typing import Any, ClassVar

import numpy as np
import torch
from transformers import AutoModelForMaskedLM

from clue_ft.backbones.base import Backbone
from clue_ft.heads.base import Batch, Head
from clue_ft.utils.errors import UserError

PROBE = ("我们在这里学习", "他是一个中国人", "你说的是对的", "我也可以来")
_PROBE_RANK = 10
CHECKED_HEAD = "clue_ft_checked_head"  # in a saved config.json: this head needs no second trial


class MaskedHead(Head, needs="masked_lm"):
    name: ClassVar[str]
    cure: ClassVar[str] = "Use the task's default head, or an encoder such as bert-base or lert-base."

    def build(self, backbone: Backbone) -> torch.nn.Module:
        if backbone.is_decoder:
            raise UserError(
                f"head={self.name} needs a masked LM, and this model is a decoder. "
                "Use head=likelihood or the task's default head, and leave train.tapt out."
            )
        model = backbone.load(AutoModelForMaskedLM, pretrained_head=True)
        if getattr(model.config, CHECKED_HEAD, None) != self.name:
            # A pretrained head is at home on top of all the layers, so that is where it is tried.
            if (whole := backbone.uncut()) is not backbone:
                whole.load(AutoModelForMaskedLM, pretrained_head=True)
            self._check(whole)
            setattr(model.config, CHECKED_HEAD, self.name)
        return model

    def _check(self, backbone: Backbone) -> None:
        """Some checkpoints carry a masked-LM head that was never trained, which only a trial reveals."""
        template, mask = self.tokenizer.single, self.tokenizer.mask
        blanks = [(ids, at) for ids in self.tokenizer.ids(PROBE) for at in range(len(ids))]
        rows = [template.fill(ids[:at] + mask + ids[at + 1 :]) for ids, at in blanks]
        masks = [[template.start_of_last(row, len(ids)) + at] for row, (ids, at) in zip(rows, blanks, strict=True)]
        batch = {"inputs": backbone.inputs(rows, positions=np.array(masks)), "masks": torch.tensor(masks)}
        with torch.no_grad():
            logits = at_masks(backbone.model.eval(), batch)[:, 0]  # [blanks, vocabulary]
        ranks = (logits >= logits.gather(1, torch.tensor([[ids[at]] for ids, at in blanks]))).sum(dim=1)
        if ranks.median() > _PROBE_RANK:
            raise UserError(
                f"This checkpoint's masked-LM head cannot fill easy blanks, so it is likely random. {self.cure}"
            )


def at_masks(model: Any, batch: Batch) -> torch.Tensor:
    """[rows, masks, vocabulary]. The stock head would score the whole vocabulary at every position."""

    def keep_masks(_module: Any, _inputs: Any, output: Any) -> None:
        output.last_hidden_state = output.last_hidden_state.take_along_dim(batch["masks"][..., None], dim=1)

    with getattr(model, "module", model).base_model.register_forward_hook(keep_masks):
        return model(**batch["inputs"]).logits
