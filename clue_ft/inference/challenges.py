"""Scoring challenge sets with finished runs, for the analysis to read."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from clue_ft.results.challenges import has_scores, read_labelled, save_challenge
from clue_ft.results.dev import DataAccess
from clue_ft.results.finished import FinishedRun
from clue_ft.results.trust import Trust


def score_challenges(runs: Sequence[FinishedRun], files: Mapping[str, Path], access: DataAccess, trust: Trust) -> None:
    """A model is loaded only for content that it has not scored."""
    splits = {name: read_labelled(runs[0], file, access) for name, file in files.items()}
    for folder in (part.folder for run in runs for part in run.parts):
        predictor = None
        for name, split in splits.items():
            scores = None
            if not has_scores(folder, split):
                from clue_ft.inference.predict import RunPredictor  # which imports torch

                predictor = predictor or RunPredictor(folder, trust, access.objects)
                scores = predictor(split.examples)
            save_challenge(folder, name, split, scores)
