"""The base of the heads that use a decoder as a language model: template, demonstrations, and loss on the answer."""

import logging
import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from clue_ft.backbones.base import Backbone
from clue_ft.backbones.decoder import Decoder, plain_row
from clue_ft.backbones.loading import position_limit
from clue_ft.backbones.packing import scatter
from clue_ft.data.examples import Example
from clue_ft.heads import demonstrations as stored
from clue_ft.heads.base import NO_TARGET, Batch, Choices, Feature, Head
from clue_ft.heads.prompting import Piece, Prompter
from clue_ft.utils.errors import UserError, first_line, some

_SLOT = re.compile(r"\{(\w*)\}")
_LEAST_ROOM = 64  # tokens for an example
_PLACEHOLDER = "\ue000{}\ue001"
_SHOWN = 30  # characters of each field, where a prompt is printed

log = logging.getLogger(__name__)


@dataclass
class Answered(Feature):
    """To train on: a row with its right answer, whose tokens are the `target`."""


@dataclass(kw_only=True)
class LanguageHead(Head, needs="decoder", zero_shot=True, class_targets=False):
    """In training, logits are [examples, answer tokens, vocabulary]."""

    template: str | None = None
    shots: int = 0
    chat: bool = False

    name: ClassVar[str]
    auto_class: ClassVar[Any] = AutoModelForCausalLM
    reads_plain_text = True

    def setup(self) -> None:
        if not isinstance(self.backbone, Decoder):
            kind = self.backbone.config.model_type
            raise UserError(
                f"head={self.name} needs a decoder, such as model=qwen3-0.6b, and this is a {kind} encoder."
            )
        if type(self.shots) is not int or self.shots < 0:
            raise UserError(f"head.shots={self.shots} must be a whole number, from 0.")
        if self.chat and not self.tokenizer.hf_tokenizer.chat_template:
            raise UserError("This model's tokenizer has no chat template. Leave head.chat out.")
        self.decoder = self.backbone
        self._prompter: Prompter | None = None
        saved = stored.load_demonstrations(self.backbone.checkpoint, self.backbone.config) if self.shots else []
        if saved is not None:
            self._use(saved[: self.shots])

    @property
    def prompter(self) -> Prompter:
        """A new run draws its own demonstrations, so only a finished one can miss them."""
        if self._prompter is None:
            raise UserError(
                f"{self.backbone.checkpoint.parent / stored.FILE} is missing or damaged, and holds the demonstrations "
                "that this run predicts with. Copy it from the run's original folder."
            )
        return self._prompter

    def supports(self, example: Example) -> bool:
        if not super().supports(example):
            return False
        template, (needed, optional) = str(self.template or self.default_template(example)), self.fields(example)
        slots = set(_SLOT.findall(template))
        if wrong := slots - needed.keys() - optional.keys():
            offered = some((f"{{{name}}}" for name in (*needed, *optional)), 5)
            raise UserError(f"head.template cannot fill {{{min(wrong)}}} for this task. Use {offered}.")
        if missing := needed.keys() - slots:
            raise UserError(f"head.template lacks {{{min(missing)}}}, as in {self.default_template(example)!r}.")
        return True

    @abstractmethod
    def fields(self, example: Any) -> tuple[dict[str, str], dict[str, str]]:
        """What a template must hold of the example, and what it may."""

    @abstractmethod
    def default_template(self, example: Any) -> str: ...

    @abstractmethod
    def answer(self, example: Any) -> str:
        """The text that rightly follows the example's template."""

    def context(self, example: Example, most: int | None = None) -> str:
        """With the `most` first characters of each field."""
        template, (needed, optional) = self.template or self.default_template(example), self.fields(example)
        return _SLOT.sub(lambda slot: (needed | optional)[slot[1]][:most], str(template).replace("\\n", "\n"))

    def observe(self, examples: Sequence[Any], seed: int) -> Sequence[Example]:
        drawn = self.draw_demonstrations(examples, seed)
        setattr(self.backbone.model.config, stored.COUNT, len(drawn))
        for example in examples[:1]:
            log.info("A prompt, with its fields cut short: %r", self.context(example, _SHOWN))
        return drawn

    def save_private(self, run: Path) -> None:
        stored.save_demonstrations(run, self._demonstrations)

    def draw_demonstrations(self, examples: Sequence[Any], seed: int) -> Sequence[Example]:
        if self.shots > len(examples):
            raise UserError(f"head.shots={self.shots}, but there are {len(examples)} training examples to draw from.")
        drawn = [examples[row] for row in np.random.RandomState(seed).permutation(len(examples))[: self.shots]]
        self._use([[self.context(example), self.answer(example)] for example in drawn])
        return drawn

    def _doubts(self, dev: Sequence[Example]) -> list[str]:
        before = self.counts["truncated"]
        self.encode(dev)
        if not (cut := self.counts["truncated"] - before):
            return []
        room = self.prompter.max_length
        cure = "The demonstrations leave no more: lower head.shots" if room < self.max_length else "See data.max_length"
        return [f"{cut / len(dev):.1%} of dev is longer than {room:,} tokens, and loses its beginning. {cure}."]

    def build(self, backbone: Backbone) -> torch.nn.Module:
        return backbone.load(AutoModelForCausalLM, pretrained_head=True)

    def resample(self, features: list[Any], random: np.random.RandomState) -> list[Feature]:
        answered: list[Feature] = []
        for trunk, answer in (feature.right for feature in features):
            answered.append(Answered([plain_row([*self.prompter.shared, *trunk, *answer[:-1]])], answer))
        return answered

    def _collate_answers(self, features: Sequence[Feature]) -> Batch:
        lengths = np.array([len(feature.target) for feature in features])
        targets = np.full((len(features), lengths.max()), NO_TARGET)
        targets[np.arange(lengths.max()) < lengths[:, None]] = np.concatenate([feature.target for feature in features])
        picks = [np.arange(feature.tokens - len(feature.target), feature.tokens) for feature in features]
        inputs = self.decoder.lm_inputs([feature.rows[0] for feature in features], picks)
        places = torch.from_numpy(np.flatnonzero(targets != NO_TARGET))
        return {"inputs": inputs, "targets": torch.from_numpy(targets), "places": places}

    def logits(self, model: Any, batch: Batch) -> torch.Tensor:
        return scatter(self.decoder.next_logits(model, batch["inputs"]), batch["places"], batch["targets"].shape)

    def choices(self, logits: torch.Tensor, batch: Batch) -> Choices:
        return Choices(logits, batch["targets"])

    def _use(self, demonstrations: stored.Demonstrations) -> None:
        stock, self._demonstrations = self.tokenizer.hf_tokenizer, demonstrations
        if self.chat:
            before, after = self._chat([text for pair in demonstrations for text in pair])
        else:
            text = "".join(f"{context}{answer}\n\n" for context, answer in demonstrations)
            before, after = [*self.tokenizer.single.opening, text], [""]
        start = next(token for token in (stock.bos_token_id, stock.eos_token_id, 0) if token is not None)
        self._prompter = Prompter(self.tokenizer.ids, before, after, start, self.max_length)
        room = (position_limit(self.backbone.config) or 2**30) - len(self.prompter.lead) * bool(self.prompter.shared)
        if room < min(self.max_length, _LEAST_ROOM):
            raise UserError(
                f"The demonstrations take {len(self.prompter.lead):,} tokens, which leaves too few of the model's "
                f"{position_limit(self.backbone.config):,} positions. Lower head.shots."
            )
        self.prompter.max_length = min(self.max_length, room)

    def _chat(self, turns: list[str]) -> tuple[list[Piece], list[Piece]]:
        """The texts go in after the template's own special tokens have been found, so that data stays text."""
        stock, marks = self.tokenizer.hf_tokenizer, [_PLACEHOLDER.format(at) for at in range(len(turns) + 1)]
        messages = [{"role": ("user", "assistant")[at % 2], "content": mark} for at, mark in enumerate(marks)]
        try:
            text = stock.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
            )
        except Exception as error:  # the template is the checkpoint's own program
            raise UserError(f"The chat template fails: {first_line(error)}. Leave head.chat out.") from error
        special = {token.content: number for number, token in stock.added_tokens_decoder.items()}
        pattern = f"({'|'.join(map(re.escape, sorted(special, key=len, reverse=True))) or '(?!)'})"

        def pieces(part: str) -> list[Piece]:
            return [
                special[piece] if at % 2 else re.sub(_PLACEHOLDER.format(r"(\d+)"), lambda m: turns[int(m[1])], piece)
                for at, piece in enumerate(re.split(pattern, part))
            ]

        before, _, after = text.partition(marks[-1])
        return pieces(before), pieces(after)
