"""Pairing a prediction file with the gold examples that it answers."""

import logging
from pathlib import Path
from typing import Any

from clue_ft.answers.registry import answer_type_of
from clue_ft.config.schema import TaskConfig
from clue_ft.data.examples import Answer
from clue_ft.data.io.records import Document
from clue_ft.data.io.text import read_text
from clue_ft.data.splits import Split
from clue_ft.leaderboard.alignment import against_examples, are_line_numbers
from clue_ft.leaderboard.predictions import read_predictions
from clue_ft.utils.errors import UserError, some

log = logging.getLogger(__name__)


def answers_for(gold: Split, file: Path, task: TaskConfig) -> list[Answer | None]:
    """One for each gold example, or None where a keyed file has none."""
    predictions = read_predictions(Document(str(file), read_text(file)), task)
    if predictions.problems:
        raise UserError("\n".join(predictions.problems))
    if answer_type_of(task).keyed:
        by_key = dict(zip(predictions.ids, predictions.answers, strict=True))
        answers = [by_key.get(example.id) for example in gold.examples]
        if answers.count(None) == len(answers):
            raise UserError(f"No key of {file} ({some(by_key)}) is in {gold.source}. Is it for another split?")
        if None in answers:
            log.warning("%d of %d questions have no prediction, and score 0.", answers.count(None), len(answers))
        return answers
    if len(predictions.ids) == len(gold.examples) + len(gold.left_out):
        rows = [row for row in range(len(predictions.ids)) if row not in gold.left_out]
        is_numbered = _is_numbered_by_line(predictions.ids, gold)
        # Gaps in line numbers would look like lost rows.
        predictions.ids = predictions.ids[: len(rows)] if is_numbered else [predictions.ids[row] for row in rows]
        predictions.answers = [predictions.answers[row] for row in rows]
    if problems := list(against_examples(predictions, task, gold.examples)):
        raise UserError(f"Against {gold.source}, {file} " + " It also ".join(problems))
    return predictions.answers


def _is_numbered_by_line(ids: list[Any], gold: Split) -> bool:
    """Numbers from 1 may instead be the gold file's own shuffled ids, sorted."""
    own = [example.id for example in gold.examples]
    is_shuffled = set(own) <= set(range(1, len(ids) + 1)) and own != sorted(own)
    return are_line_numbers(ids, 0) or (are_line_numbers(ids, 1) and not is_shuffled)
