"""Writing predictions in CLUE's submission formats."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clue_ft.config import TaskConfig
from clue_ft.data.examples import Answer, Example, Id
from clue_ft.data.splits import Split
from clue_ft.files import write_text
from clue_ft.run_folder import RunFolder

if TYPE_CHECKING:
    from clue_ft.scoring.scores import Scores


def is_keyed(task: TaskConfig) -> bool:
    """One JSON object from ids to answers, as opposed to one line a row."""
    return task.answer in ("text", "blank")


def format_predictions(task: TaskConfig, examples: Sequence[Example], answers: Sequence[Answer]) -> str:
    return format_answers(task, [example.id for example in examples], answers)


def format_answers(task: TaskConfig, ids: Sequence[Id], answers: Sequence[Answer]) -> str:
    pairs = zip(ids, answers, strict=True)
    if is_keyed(task):
        return json.dumps(dict(pairs), ensure_ascii=False, indent=1) + "\n"
    rows = ({"id": str(key) if task.text_ids else key, task.answer_key: as_json(task, answer)} for key, answer in pairs)
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def as_json(task: TaskConfig, answer: Answer) -> Any:
    """Mentions take CLUENER's layout, in which the end is inclusive."""
    if not isinstance(answer, tuple):
        return json.loads(str(answer)) if task.typed_as == "json" else answer
    nested: dict[str, dict[str, list[list[int]]]] = {}
    for start, end, label, text in answer:
        nested.setdefault(label, {}).setdefault(text, []).append([start, end - 1])
    return nested


def write_predictions(path: Path, task: TaskConfig, examples: Sequence[Example], answers: Sequence[Answer]) -> None:
    write_text(path, format_predictions(task, examples, answers))


def save_test_predictions(folder: RunFolder, name: str, task: TaskConfig, split: Split, scores: "Scores") -> None:
    scores.save(folder.test_scores_file(name))
    write_predictions(folder.path / name, task, split.examples, scores.answers())
    folder.record_provenance(name, split.fingerprint, len(split.examples), split.unofficial)
