"""What the heads that use the pretrained masked-LM head share."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from transformers import AutoModelForMaskedLM

from clue_ft.encoders.encoder import Encoder
from clue_ft.errors import UserError
from clue_ft.heads.base import Batch, Head

PROBE = ("我们在这里学习", "他是一个中国人", "你说的是对的", "我也可以来")
_PROBE_RANK = 10


@dataclass
class MaskedHead(Head):
    auto_class = AutoModelForMaskedLM
    pretrained = True
    cure: ClassVar[str] = "Use the task's default head, or an encoder such as bert-base or lert-base."

    def check(self, encoder: Encoder) -> None:
        """Some checkpoints carry a masked-LM head that was never trained, which only a trial reveals."""
        template, mask = self.tokenizer.single, self.tokenizer.mask
        blanks = [(ids, at) for ids in self.tokenizer.ids(PROBE) for at in range(len(ids))]
        rows = [template.fill(ids[:at] + mask + ids[at + 1 :]) for ids, at in blanks]
        masks = [[template.start_of_last(row, len(ids)) + at] for row, (ids, at) in zip(rows, blanks, strict=True)]
        batch = {"inputs": encoder.inputs(rows, read=np.array(masks)), "masks": torch.tensor(masks)}
        with torch.no_grad():
            logits = at_masks(encoder.network.eval(), batch)[:, 0]  # [blanks, vocabulary]
        ranks = (logits >= logits.gather(1, torch.tensor([[ids[at]] for ids, at in blanks]))).sum(dim=1)
        if ranks.median() > _PROBE_RANK:
            raise UserError(
                f"This checkpoint's masked-LM head cannot fill easy blanks, so it is likely random. {self.cure}"
            )


def at_masks(network: Any, batch: Batch) -> torch.Tensor:
    """[rows, masks, vocabulary]. The stock head would score the whole vocabulary at every position."""

    def keep_masks(_module: Any, _inputs: Any, output: Any) -> None:
        output.last_hidden_state = output.last_hidden_state.take_along_dim(batch["masks"][..., None], dim=1)

    with getattr(network, "module", network).base_model.register_forward_hook(keep_masks):
        return network(**batch["inputs"]).logits
