"""What is analysed: one config's seeds on one labelled set, with their answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from clue_ft.answers.scores import Scores
from clue_ft.data.examples import Answer, Example
from clue_ft.results.cross_validation import merge_folds
from clue_ft.results.dev import DataAccess, check_scores, saved_scores
from clue_ft.results.finished import DEV, FinishedRun, differing_settings, group_seeds, sift_runs
from clue_ft.results.folder import find_runs
from clue_ft.utils.errors import UserError, some


class Absent(Exception):
    """Why a part of the analysis makes no sense for this subject, or cannot be made."""


@dataclass
class Subject:
    runs: Sequence[FinishedRun]  # one for each seed
    split: str
    examples: Sequence[Example]
    scores: Sequence[Scores]  # by seed
    access: DataAccess

    def __post_init__(self) -> None:
        self.run = self.runs[0]
        self.answer_type = self.run.answer_type
        self.metric_name, self.metric = self.run.stored_metric

    @classmethod
    def of(cls, runs: Sequence[FinishedRun], split: str, access: DataAccess) -> "Subject":
        runs = sorted(runs, key=lambda run: run.draw)
        examples = access.examples(runs[0], split)
        return cls(runs, split, examples, [saved_scores(run, split) for run in runs], access)

    def beside(self, runs: Sequence[FinishedRun]) -> "Subject":
        """Other runs on the same examples, by the same metric."""
        runs = sorted(runs, key=lambda run: run.draw)
        other = replace(self, runs=runs, scores=[saved_scores(run, self.split) for run in runs])
        other.metric_name, other.metric = self.metric_name, self.metric
        return other

    @cached_property
    def answers(self) -> list[list[Answer]]:
        return list(map(self.answer_type.decode, self.scores))

    @cached_property
    def marks(self) -> np.ndarray:
        """[seeds, examples], from 0 to 1. An answer is right if its mark is 1."""
        return np.array([self.metric.example_scores(answers, self.examples) for answers in self.answers])

    @cached_property
    def average(self) -> Scores:
        return self.answer_type.ensemble(self.scores) if self.scores[1:] else self.scores[0]

    def shown(self, row: int, answer: Answer, key: str = "predicted") -> dict[str, object]:
        """An example for a person to read, with an answer to it."""
        example, answer_type = self.examples[row], self.answer_type
        gold = answer_type.display_gold(example)
        return {"id": example.id, "text": example.excerpt(), "gold": gold, key: answer_type.display(example, answer)}


def one_config(paths: Sequence[Path], split: str, data_dir: str | None) -> list[FinishedRun]:
    """The runs at or below these paths, one for each seed. A cross-validation's folds count as one run."""
    runs = merge_folds(sift_runs(find_runs(paths), check_scores)[0], data_dir)
    if not (groups := group_seeds(run for run in runs if run.score_on(split) is not None)):
        raise UserError(f"No run in {some(paths)} has a {split} score, so there is nothing to analyse.")
    if len(groups) > 1 and (partial := [run for run in runs if getattr(run, "missing_folds", 0)]):
        raise UserError(
            f"Seed {partial[0].seed} has {partial[0].splits[DEV].unofficial}, in {partial[0].folder.path.parent}. "
            "Run its command again to finish it, or leave that seed out."
        )
    if len(groups) > 1:
        described = [
            f"  {group.best.folder.path}: {' '.join(filter(None, [group.task, group.model, settings]))}"
            for group, settings in zip(groups, differing_settings(groups), strict=True)
        ]
        raise UserError(
            f"{some(paths)} holds {len(groups)} configs. Name one run, or the seeds of one config, as with "
            "outputs/tnews-*-base-seed*:\n" + "\n".join(described[:10])
        )
    runs = groups[0].scored_on(split)
    if split != DEV and runs[0].parts[1:]:
        raise UserError(f"Each fold has scored {split} by itself. Name one fold's run.")
    return runs
