"""Turning the Parquet files of the hub's clue/clue back into the official layout, so that one set of readers serves."""

import json
import zipfile
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any

from clue_ft.config.schema import TaskConfig
from clue_ft.utils.errors import first_line

Row = dict[str, Any]

_TEST_VERSION = "1.1"


class HubCopyError(Exception):
    pass


def hub_copy_name(task: TaskConfig) -> str:
    return f"{task.source.archive}.from-hub.zip"


def file_splits(task: TaskConfig, needed: str) -> list[str]:
    """The hub's splits to fetch for a task, provided that they can give the file `needed`."""
    if task.source.hub_config is None:
        raise HubCopyError("it lacks this task, or the tags that its answers are keyed by")
    files = _files(task)
    if not any(needed in names for names in files.values()):
        raise HubCopyError(f"it has the {_TEST_VERSION} test set only, and not {needed}")
    return list(files)


def write_official_layout(task: TaskConfig, parquet_folder: Path, target: Path) -> None:
    import pyarrow
    import pyarrow.parquet

    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for split, names in _files(task).items():
            try:
                table = pyarrow.parquet.read_table(parquet_folder / split)
                records = _CONVERTERS.get(task.reader, _flat)(_with_label_names(table), split == "test")
            except (pyarrow.ArrowException, LookupError, TypeError, ValueError) as error:
                raise HubCopyError(f"its {split} file is not as expected ({first_line(error)})") from error
            # The hub pools C3's two files, d then m. Any cut keeps their order, which is all that matters.
            share = -(-len(records) // len(names))
            for index, name in enumerate(names):
                part = records[index * share : (index + 1) * share]
                archive.writestr(name, "[\n" + ",\n".join(json.dumps(r, ensure_ascii=False) for r in part) + "\n]\n")


def _files(task: TaskConfig) -> dict[str, list[str]]:
    files = {"train": task.train, "validation": task.dev, "test": [task.test_set(_TEST_VERSION).file]}
    return {split: names for split, names in files.items() if names}


def _with_label_names(table: Any) -> list[Row]:
    """Labels are indices in an order of the hub's own (WSC's 0 is "true"), so only the file's names can decode them."""
    rows: list[Row] = table.to_pylist()
    if "label" in table.column_names:
        names = json.loads(table.schema.metadata[b"huggingface"])["info"]["features"]["label"]["names"]
        for row in rows:
            row["label"] = names[row["label"]] if row["label"] >= 0 else "-"
    return rows


def _flat(rows: list[Row], is_test: bool) -> list[Any]:
    return [{"id": row.get("corpus_id", row["idx"]), **row} for row in rows]


def _squad(rows: list[Row], is_test: bool) -> list[Any]:
    def question(row: Row) -> Row:
        pairs = zip(row["answers"]["text"], row["answers"]["answer_start"], strict=True)
        answers = [{"text": text, "answer_start": start} for text, start in pairs]
        return {"id": row["id"], "question": row["question"], "answers": answers}

    paragraphs = groupby(rows, lambda row: row["context"])
    return [{"context": context, "qas": [question(row) for row in group]} for context, group in paragraphs]


def _choices(rows: list[Row], is_test: bool) -> list[Any]:
    # Outside the test split, `id` numbers documents and not questions.
    keys = ("question", "choice", "id" if is_test else "answer")
    return [[row["context"], [{key: row[key] for key in keys}]] for row in rows]


_CONVERTERS: dict[str, Callable[[list[Row], bool], list[Any]]] = {"squad": _squad, "choices": _choices}
