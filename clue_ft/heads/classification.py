"""One label for a text or a pair of texts."""

from collections.abc import Sequence

import numpy as np
from transformers import AutoModelForSequenceClassification

from clue_ft.data.examples import TextExample
from clue_ft.encoders.tokenizer import Row
from clue_ft.heads.base import Feature, Head, ids_of
from clue_ft.heads.truncation import keep_around, trim_longest
from clue_ft.scoring.scores import Scores


class ClassificationHead(Head):
    auto_class = AutoModelForSequenceClassification
    example_types = (TextExample,)

    @property
    def output_names(self) -> list[str]:
        return self.labels

    def encode(self, examples: Sequence[TextExample]) -> list[Feature]:
        firsts = self.tokenizer.ids([example.text for example in examples])
        seconds = self.tokenizer.ids([example.pair or "" for example in examples])
        return [
            Feature([self._row(e, first, second)], 0 if e.label is None else self.labels.index(e.label))
            for e, first, second in zip(examples, firsts, seconds, strict=True)
        ]

    def scores(
        self, examples: Sequence[TextExample], features: Sequence[Feature], outputs: Sequence[np.ndarray]
    ) -> Scores:
        return Scores(ids_of(examples), np.stack(outputs), np.array(self.labels))

    def _row(self, example: TextExample, first: list[int], second: list[int]) -> Row:
        parts = [first] if example.pair is None else [first, second]
        template = self.tokenizer.single if example.pair is None else self.tokenizer.pair
        budget = self.max_length - template.size
        if len(first) + len(second) > budget:
            self.counts["truncated"] += 1
            parts = [keep_around(first, self._kept(example), budget)] if example.keep else trim_longest(parts, budget)
        return template.fill(*parts)

    def _kept(self, example: TextExample) -> list[tuple[int, int]]:
        """`example.keep`, from characters to tokens."""
        offsets = self.tokenizer.tokens([example.text])[0].offsets
        return [
            (sum(last <= start for _, last in offsets), sum(first < end for first, _ in offsets))
            for start, end in example.keep
        ]
