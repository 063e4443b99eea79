"""Writing answers in CLUE's submission formats."""

import json
from collections.abc import Sequence

from clue_ft.answers.registry import answer_type_of
from clue_ft.answers.scores import Scores
from clue_ft.config.schema import TaskConfig
from clue_ft.data.examples import Answer, Example, Id


def format_answers(task: TaskConfig, ids: Sequence[Id], answers: Sequence[Answer]) -> str:
    answer_type = answer_type_of(task)
    pairs = zip(ids, map(answer_type.to_submission, answers), strict=True)
    if answer_type.keyed:
        return json.dumps(dict(pairs), ensure_ascii=False, indent=1) + "\n"
    rows = ({"id": str(key) if task.text_ids else key, task.answer_key: answer} for key, answer in pairs)
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def format_predictions(task: TaskConfig, examples: Sequence[Example], scores: Scores) -> str:
    return format_answers(task, [example.id for example in examples], answer_type_of(task).decode(scores))
