"""Reading comprehension by greedy generation. The answer is the first line that the model writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from clue_ft.answers.scores import Scores
from clue_ft.backbones.decoder import plain_row
from clue_ft.backbones.generation import GREEDY
from clue_ft.backbones.quiet import quiet_transformers
from clue_ft.data.examples import Example, SpanExample
from clue_ft.heads.base import Batch, Feature, ids_of
from clue_ft.heads.language import Answered, LanguageHead
from clue_ft.heads.prompting import written_answer
from clue_ft.plugins.traits import PLAIN_TRAINING
from clue_ft.utils.errors import UserError


@dataclass
class Question(Feature):
    right: tuple[list[int], list[int]]  # the context and the answer to train on


@dataclass(kw_only=True)
class GenerateHead(
    LanguageHead, answers=("text",), export="generate", generates=True, stock_model=True, **PLAIN_TRAINING
):
    max_new_tokens: int = 64

    name = "generate"
    example_types = (SpanExample,)

    def setup(self) -> None:
        super().setup()
        if type(self.max_new_tokens) is not int or not 0 < self.max_new_tokens < self.max_length:
            raise UserError(f"head.max_new_tokens={self.max_new_tokens} must be a whole number below data.max_length.")
        self._check_tokenizer()

    def _check_tokenizer(self) -> None:
        """An answer is what its tokens decode to, up to a line's end or the EOS token."""
        stock, text = self.tokenizer.hf_tokenizer, self.tokenizer.known_hanzi()
        plain, two_lines = (stock.decode(ids) for ids in self.tokenizer.ids([text, f"{text}\n{text}"]))
        if plain.strip() != text:
            problem = f"writes {text} as {plain.strip()}"
        elif stock.eos_token_id is None and "\n" not in two_lines:
            problem = "has neither a line break nor an EOS token to end one"
        else:
            return
        raise UserError(
            f"head=generate needs a tokenizer that can write an answer, and this model's {problem}. "
            "Use head=span, which finds the answer in the context, or another model."
        )

    @staticmethod
    def can_learn(example: Example) -> bool:
        """It writes its answer, which so needs no place in the context."""
        return bool(example.gold)

    def fields(self, example: SpanExample) -> tuple[dict[str, str], dict[str, str]]:
        return {"context": example.context, "question": example.question}, {}

    def default_template(self, example: SpanExample) -> str:
        return "{context}\n请用上文中的原话简短作答。\n问：{question}\n答："

    def answer(self, example: SpanExample) -> str:
        return example.answers[0].strip() if example.answers else ""

    def encode(self, examples: Sequence[SpanExample]) -> list[Feature]:
        features: list[Feature] = []
        end = self.tokenizer.hf_tokenizer.eos_token_id
        for example, answer in zip(examples, self.tokenizer.ids([*map(self.answer, examples)]), strict=True):
            # Room for any answer, so that the gold one has no say in how much of the context is read.
            tree = self.prompter.open_tree(self.context(example), [0] * self.max_new_tokens)
            self.counts["truncated"] += tree.is_cut
            target = [*answer, *(self.tokenizer.ids(["\n"])[0] if end is None else [end])][: self.max_new_tokens]
            features.append(Question([plain_row(self.prompter.shared + tree.trunk)], 0, (tree.trunk, target)))
        return features

    def collate(self, features: Sequence[Feature]) -> Batch:
        """For generation the padding goes on the left."""
        if isinstance(features[0], Answered):
            return self._collate_answers(features)
        lengths = np.array([feature.tokens for feature in features])
        mask = np.arange(lengths.max())[::-1] < lengths[:, None]
        ids = np.full(mask.shape, self.tokenizer.pad_id)
        ids[mask] = np.concatenate([feature.rows[0].ids for feature in features])
        return {"inputs": {"input_ids": torch.from_numpy(ids), "attention_mask": torch.from_numpy(mask).long()}}

    @quiet_transformers()
    def predict(self, model: Any, batch: Batch) -> list[np.ndarray]:
        stock, start = self.tokenizer.hf_tokenizer, batch["inputs"]["input_ids"].shape[1]

        def has_ended_a_line(ids: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            """In decoded text, since a token may hold part of a character, or more than a line's end."""
            return torch.tensor(
                ["\n" in text.lstrip() for text in stock.batch_decode(ids[:, start:])], device=ids.device
            )

        ends = [*np.atleast_1d(model.generation_config.eos_token_id or []).tolist(), stock.eos_token_id]
        ids = model.generate(
            **batch["inputs"],
            **GREEDY,
            max_new_tokens=self.max_new_tokens,
            use_cache=True,
            eos_token_id=[int(token) for token in ends if token is not None] or None,
            pad_token_id=self.tokenizer.pad_id,
            stopping_criteria=[has_ended_a_line],
        )
        return list(ids[:, start:].cpu().numpy())

    def scores(
        self, examples: Sequence[SpanExample], features: Sequence[Feature], outputs: Sequence[np.ndarray]
    ) -> Scores:
        """One candidate each. Its place in the context, if it has one, lets it vote in an ensemble of spans."""
        texts = (self.tokenizer.hf_tokenizer.decode(ids, skip_special_tokens=True) for ids in outputs)
        answers = [written_answer(text) for text in texts]
        starts = [example.context.find(answer) for example, answer in zip(examples, answers, strict=True)]
        offsets = [[(at, at + len(answer)) if at >= 0 else (0, 0)] for at, answer in zip(starts, answers, strict=True)]
        logits = np.zeros((len(answers), 1), dtype=np.float32)
        return Scores(ids_of(examples), logits, np.array(answers)[:, None], offsets=np.array(offsets, dtype=np.int32))
