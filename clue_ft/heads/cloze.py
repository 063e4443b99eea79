"""Blanks filled by the pretrained masked-LM head: one pass a blank, where the choice head needs one a candidate."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForMaskedLM

from clue_ft.data.examples import BlankExample, texts
from clue_ft.encoders.encoder import Encoder
from clue_ft.errors import UserError
from clue_ft.heads.base import Batch, Feature, Head
from clue_ft.heads.blanks import option_scores, passage_around_blank
from clue_ft.scoring.scores import Scores

_PROBE = ("我们在这里学习", "他是一个中国人", "你说的是对的", "我也可以来")
_PROBE_RANK = 10
_CURE = "Use head=choice, or an encoder such as bert-base or lert-base."


@dataclass(slots=True)
class Blank(Feature):
    start: int  # of the blank's masks in the row
    options: np.ndarray  # [candidates, characters], token ids


@dataclass
class ClozeHead(Head):
    _: KW_ONLY
    joint: bool = True

    auto_class = AutoModelForMaskedLM
    example_types = (BlankExample,)
    pretrained = True

    def __post_init__(self) -> None:
        by_character = [[token for ids in self.tokenizer.ids(list(text)) for token in ids] for text in _PROBE]
        if self.tokenizer.ids(_PROBE) != by_character or list(map(len, by_character)) != list(map(len, _PROBE)):
            raise UserError(f"head=cloze needs one token for each character, and this tokenizer differs. {_CURE}")

    def check(self, encoder: Encoder) -> None:
        """Some checkpoints carry a masked-LM head that was never trained, which only a trial reveals."""
        examples = [
            BlankExample(text, (text[:at], text[at + 1 :]), 0, (text[at],), 0)
            for text in _PROBE
            for at in range(len(text))
        ]
        batch = self.collate(self.encode(examples), encoder)
        with torch.no_grad():
            logits = self._at_masks(encoder.network.eval(), batch)[:, 0]  # [blanks, vocabulary]
        ranks = (logits >= logits.gather(1, batch["options"][:, 0])).sum(dim=1)
        if ranks.median() > _PROBE_RANK:
            raise UserError(
                f"This checkpoint's masked-LM head cannot fill easy blanks, so it is likely random. {_CURE}"
            )

    def encode(self, examples: Sequence[BlankExample]) -> list[Feature]:
        ids = self.tokenizer.lookup(text for example in examples for text in texts(example))
        return [self._blank(example, ids) for example in examples]

    def collate(self, features: Sequence[Any], encoder: Encoder) -> Batch:
        count, length = np.max([blank.options.shape for blank in features], axis=0)
        options = np.full((len(features), length, count), -1)  # -1 where a blank has fewer of either
        for row, blank in zip(options, features, strict=True):
            row[: blank.options.shape[1], : blank.options.shape[0]] = blank.options.T
        masks = np.array([blank.start + np.arange(length).clip(max=blank.options.shape[1] - 1) for blank in features])
        return {
            "inputs": encoder.inputs([blank.rows[0] for blank in features], read=masks),
            "masks": torch.from_numpy(masks),
            "options": torch.from_numpy(options),
            "targets": torch.tensor([blank.target for blank in features]),
        }

    def logits(self, network: Any, batch: Batch) -> torch.Tensor:
        """A candidate's log-probability, but for a normalizer that all candidates of a blank share."""
        options = batch["options"]  # [blanks, characters, candidates]
        by_character = self._at_masks(network, batch).gather(2, options.clamp(min=0)).float()
        return (by_character * (options >= 0)).sum(dim=1).masked_fill(options[:, 0] < 0, -torch.inf)

    def scores(
        self, examples: Sequence[BlankExample], features: Sequence[Any], outputs: Sequence[np.ndarray]
    ) -> Scores:
        return option_scores(examples, outputs, self.joint)

    def _at_masks(self, network: Any, batch: Batch) -> torch.Tensor:
        """[blanks, characters, vocabulary]. The stock head would score the whole vocabulary at every position."""

        def keep_masks(_module: Any, _inputs: Any, output: Any) -> None:
            output.last_hidden_state = output.last_hidden_state.take_along_dim(batch["masks"][..., None], dim=1)

        with getattr(network, "module", network).base_model.register_forward_hook(keep_masks):
            return network(**batch["inputs"]).logits

    def _blank(self, example: BlankExample, ids: dict[str, list[int]]) -> Blank:
        template, options = self.tokenizer.single, [ids[option] for option in example.options]
        length, budget = len(options[0]), self.max_length - template.size
        if not 0 < length <= budget or any(len(option) != length for option in options):
            raise UserError(f"head=cloze needs candidates of one length, and those of {example.id} differ. {_CURE}")
        masks = self.tokenizer.mask * length
        window, start, cut = passage_around_blank(example, ids, masks, masks, budget)
        self.counts["truncated"] += cut
        row = template.fill(window)
        return Blank([row], example.label or 0, template.start_of_last(row, len(window)) + start, np.array(options))
