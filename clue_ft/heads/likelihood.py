"""Classifying or choosing by the likelihood of each label's words, or each option, as the continuation of a template.

A context is encoded once, and its continuations branch from it in the same row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clue_ft.answers.scores import Scores
from clue_ft.backbones.decoder import plain_row
from clue_ft.backbones.tokenizer import TokenSequence
from clue_ft.data.examples import BlankExample, ChoiceExample, Example, TextExample
from clue_ft.heads.base import Batch, Feature, ids_of
from clue_ft.heads.blanks import option_scores
from clue_ft.heads.label_words import check_order, label_words
from clue_ft.heads.language import Answered, LanguageHead
from clue_ft.heads.prompt import marked_words
from clue_ft.heads.prompting import Tree
from clue_ft.plugins.traits import PLAIN_TRAINING
from clue_ft.utils.errors import UserError, unknown

SCORINGS = ("sum", "mean", "whole")
_AFTER_A_BLANK = 24  # characters that are scored with each candidate
_OTHER_BLANK = "____"


@dataclass
class Branching(Feature):
    """One row, and with calibration a second, whose fields are empty."""

    trees: list[Tree]
    right: tuple[list[int], list[int]]  # the context and the answer to train on


@dataclass(kw_only=True)
class LikelihoodHead(
    LanguageHead,
    answers=("label", "option", "blank"),
    export="likelihood",
    generates=False,
    stock_model=True,
    **PLAIN_TRAINING,
):
    """In prediction, logits are [examples, most options]."""

    words: list[str] | None = None
    scoring: str = "sum"
    calibrate: bool = False

    name = "likelihood"
    example_types = (TextExample, ChoiceExample, BlankExample)

    def setup(self) -> None:
        super().setup()
        if self.scoring not in SCORINGS:
            raise unknown("head.scoring", str(self.scoring), SCORINGS)
        if self.words is not None and not self.labels:
            raise UserError("This task's options are their own words, so leave head.words out.")
        self.continuations = label_words(self.labels, self.words)
        if len({word.strip() for word in self.continuations} - {""}) < len(self.labels):
            raise UserError("Each label needs words of its own in head.words, or it cannot be told from another.")
        self._check_spelling()

    def _check_spelling(self) -> None:
        """A vocabulary without bytes to fall back on reads all that it lacks as one unknown token."""
        spellings = self.tokenizer.ids(self.continuations)
        for words, ids in zip(self.continuations, spellings, strict=True):
            if not ids or self.tokenizer.hf_tokenizer.unk_token_id in ids:
                raise UserError(f"The vocabulary cannot spell the label words {words!r}. Put others in head.words.")
            if spellings.count(ids) > 1:
                raise UserError(f"The tokenizer reads {words!r} as it does another label's words. Set head.words.")

    def supports(self, example: Example) -> bool:
        is_one_label = bool(self.labels) and not isinstance(example.gold, tuple)
        return (is_one_label or not isinstance(example, TextExample)) and super().supports(example)

    def observe(self, examples: Sequence[Any], seed: int) -> Sequence[Example]:
        check_order(self.labels, self.words)  # not in `setup`, since a finished run must open with the words it has
        return super().observe(examples, seed)

    def fields(self, example: Any) -> tuple[dict[str, str], dict[str, str]]:
        if isinstance(example, BlankExample):
            return {"text": _OTHER_BLANK.join(example.pieces[: example.blank + 1])}, {}
        if isinstance(example, ChoiceExample):
            parts = {"passage": example.passage, "question": example.question}
            return {name: text for name, text in parts.items() if text}, parts | {"options": "；".join(example.options)}
        return dict(zip(("text", "pair"), example.texts, strict=False)), marked_words(example)

    def default_template(self, example: Any) -> str:
        if isinstance(example, TextExample):
            return "{text}\n类别：" if example.pair is None else "甲：{text}\n乙：{pair}\n关系："
        return "{text}" if isinstance(example, BlankExample) else "{passage}\n问：{question}\n答："

    def options(self, example: Any) -> list[str]:
        """What follows a blank says as much about it as what precedes it."""
        if isinstance(example, BlankExample):
            return [option + example.pieces[example.blank + 1][:_AFTER_A_BLANK] for option in example.options]
        return list(example.options) if isinstance(example, ChoiceExample) else self.continuations

    def answer(self, example: Any) -> str:
        return self.options(example)[self._index(example)]

    def _index(self, example: Example) -> int:
        return self.labels.index(example.gold) if isinstance(example.gold, str) else example.gold or 0

    def encode(self, examples: Sequence[Any]) -> list[Feature]:
        return list(map(self._feature, examples))

    def _feature(self, example: Example) -> Branching:
        context, options, index = self.context(example), self.options(example), self._index(example)
        trees = [self.prompter.tree(context, options)]
        trees += [self.prompter.tree(self.context(example, most=0), options)] if self.calibrate else []
        self.counts["truncated"] += trees[0].is_cut
        alone = self.prompter.tree(context, example.options) if isinstance(example, BlankExample) else trees[0]
        right = alone.trunk, alone.branches[index] or [self.prompter.start]
        return Branching(list(map(_as_row, trees)), index, trees, right)

    def collate(self, features: Sequence[Any]) -> Batch:
        if isinstance(features[0], Answered):
            return self._collate_answers(features)
        # The empty text of a classification is the same for all, and runs once.
        trees = {repr(tree): (tree, row) for f in features for tree, row in zip(f.trees, f.rows, strict=True)}
        numbers, width = (
            {key: number for number, key in enumerate(trees)},
            max(len(f.trees[0].branches) for f in features),
        )
        picks, scored, counts = [], [], np.zeros((len(trees), width), dtype=np.float32)
        offered, first = np.zeros(counts.shape, dtype=bool), 0
        for number, (tree, _) in enumerate(trees.values()):
            positions, tokens, owners = _scored_tokens(tree, width, with_trunk=self.scoring == "whole")
            distinct, places = np.unique(positions, return_inverse=True)
            picks.append(distinct)
            scored.append(np.stack([first + places, tokens, number * (width + 1) + owners]))
            first += len(distinct)
            before = len(self.prompter.shared) + len(tree.trunk) if self.scoring == "whole" else 0
            counts[number, : len(tree.branches)] = [before + len(branch) for branch in tree.branches]
            offered[number, : len(tree.branches)] = True
        return {
            "inputs": self.decoder.lm_inputs([row for _, row in trees.values()], picks, self.prompter.shared),
            "scored": torch.from_numpy(np.concatenate(scored, axis=1)),
            "counts": torch.from_numpy(counts.clip(1)),
            "offered": torch.from_numpy(offered),
            "trees": torch.tensor([[numbers[repr(tree)] for tree in feature.trees] for feature in features]),
        }

    def logits(self, model: Any, batch: Batch) -> Tensor:
        if "scored" not in batch:
            return super().logits(model, batch)
        (places, tokens, owners), counts = batch["scored"], batch["counts"]
        logs = _log_probabilities(self.decoder.next_logits(model, batch["inputs"]), places, tokens)
        totals = logs.new_zeros(len(counts) * (counts.shape[1] + 1)).index_add(0, owners, logs).view(len(counts), -1)
        scores = totals[:, :-1] + totals[:, -1:]  # the last column is the trunk's
        if self.scoring == "whole" and self.prompter.shared:
            scores = scores + self.decoder.constant("shared", lambda: self._shared_total(model))
        by_tree = (scores if self.scoring == "sum" else scores / counts)[batch["trees"]]
        scores = by_tree[:, 0] - by_tree[:, 1] if self.calibrate else by_tree[:, 0]
        return scores.masked_fill(~batch["offered"][batch["trees"][:, 0]], -torch.inf)

    def _shared_total(self, model: Any) -> Tensor:
        """The log-probability of the shared tokens, and of the one with which every trunk begins."""
        ids = self.prompter.lead[: len(self.prompter.shared) + 1]
        inputs = self.decoder.on_device(self.decoder.lm_inputs([plain_row(ids[:-1])], [np.arange(len(ids) - 1)]))
        logits = self.decoder.next_logits(model, inputs)
        return _log_probabilities(logits, torch.arange(len(logits)), torch.tensor(ids[1:])).sum()

    def scores(self, examples: Sequence[Any], features: Sequence[Feature], outputs: Sequence[np.ndarray]) -> Scores:
        if self.labels:
            return Scores(ids_of(examples), np.stack(outputs), np.array(self.labels))
        return option_scores(examples, outputs, joint=True)


def _as_row(tree: Tree) -> TokenSequence:
    """A branch's last token is predicted, and never read."""
    parts = [tree.trunk, *(branch[:-1] for branch in tree.branches)]
    row = plain_row([token for part in parts for token in part])
    return row._replace(branches=np.repeat(np.arange(len(parts)), [*map(len, parts)]))


def _scored_tokens(tree: Tree, trunk_owner: int, with_trunk: bool) -> np.ndarray:
    """[3, tokens]: the position in the row that predicts each, its id, and the branch that it counts for."""
    end = start = len(tree.trunk)
    found = [(at, token, trunk_owner) for at, token in enumerate(tree.trunk[1:])] * with_trunk
    for owner, branch in enumerate(tree.branches):
        found += [(start + at - 1 if at else end - 1, token, owner) for at, token in enumerate(branch)]
        start += len(branch[:-1])
    return np.array(found, dtype=int).reshape(-1, 3).T


def _log_probabilities(logits: Tensor, rows: Tensor, tokens: Tensor) -> Tensor:
    return logits[rows, tokens] - logits.logsumexp(dim=1)[rows]
