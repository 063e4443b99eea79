"""How a file is read, as figures for a program and as a page for a person."""

from collections import Counter
from typing import Any

import numpy as np

from clue_ft.config.schema import READER, TaskConfig
from clue_ft.data.examples import BlankExample, ChoiceExample, Example, SpanExample, TaggedExample
from clue_ft.data.io.text import Dialect
from clue_ft.data.kinds import KINDS
from clue_ft.data.splits import Split
from clue_ft.utils.errors import some

_EXAMPLES_SHOWN, _SKIPPED_SHOWN, _LABELS_SHOWN, _CHARACTERS_SHOWN = 3, 20, 30, 80


def as_facts(task: TaskConfig, split: Split, warnings: list[str]) -> dict[str, Any]:
    return {
        "kind": next((kind for kind, (_, answer, _) in KINDS.items() if answer == task.answer), "choice"),
        "examples": len(split.examples),
        "skipped": len(split.skipped) + len(split.left_out),
        "labels": sorted(task.labels),
        "label_counts": dict(Counter(str(label) for e in split.examples for label in e.classes).most_common()),
        "first": _plain(split.examples[0]),
        "columns": task.fields,
        "unused_columns": list(task.unused_columns),
        "repairs": split.repairs,
        "warnings": [*warnings, *(f"Skipping {fault}" for fault in split.skipped[:_SKIPPED_SHOWN])],
    }


def as_page(task: TaskConfig, split: Split, warnings: list[str]) -> list[tuple[str, str]]:
    """Lines, each with a heading or with none."""
    facts = as_facts(task, split, warnings)
    examples = split.examples
    has_columns = not (task.layout or task.reader_plugin.section)
    lengths = np.percentile([sum(map(len, example.texts)) for example in examples], [50, 95, 100])
    sections = {
        "kind": [f"{facts['kind']}, with unanswerable questions" if task.unanswerable else facts["kind"]],
        "examples": [f"{len(examples):,}" + "".join(f"; {what}: {count:,}" for what, count in split.repairs.items())],
        "columns": [f"{role}: {some(names, _LABELS_SHOWN)}" for role, names in task.fields.items() if has_columns],
        "layout": [task.layout] if task.layout else [],
        "not used": [f"{name}: {why}" for name, why in task.unused_columns.items()],
        "labels": [some((f"{label} ({n:,})" for label, n in facts["label_counts"].items()), _LABELS_SHOWN)],
        "characters": ["median {:,.0f}, 95% up to {:,.0f}, most {:,.0f}".format(*lengths)],
        "first": [" | ".join(map(_short, _shown(example))) for example in examples[:_EXAMPLES_SHOWN]],
        "warning": facts["warnings"],
        "to change": [", ".join(_keys(task))],
    }
    return [("" if row else title, line) for title, lines in sections.items() for row, line in enumerate(lines) if line]


def _plain(example: Example) -> dict[str, Any]:
    if isinstance(example, SpanExample):
        return {"question": example.question, "context": example.context, "answers": [*filter(None, example.answers)]}
    if isinstance(example, BlankExample):
        return {key: getattr(example, key) for key in ("pieces", "blank", "options", "label")}
    if isinstance(example, ChoiceExample):
        return {key: getattr(example, key) for key in ("passage", "question", "options", "label")}
    label = [mention[:3] for mention in example.gold] if isinstance(example, TaggedExample) else example.gold
    return dict(zip(("text", "pair"), example.texts, strict=False)) | {"label": label}


def _shown(example: Example) -> list[str]:
    if isinstance(example, TaggedExample):
        return [example.text, " ".join(f"{mention.text}/{mention.label}" for mention in example.gold)]
    gold = example.options[example.gold] if isinstance(example, ChoiceExample | BlankExample) else example.gold
    return [*filter(None, example.texts), (", ".join(gold) or "(none)") if isinstance(gold, tuple) else str(gold)]


def _short(text: str) -> str:
    return text if len(text) <= _CHARACTERS_SHOWN else f"{text[:_CHARACTERS_SHOWN]}…"


def _keys(task: TaskConfig) -> list[str]:
    if section := task.reader_plugin.section:
        return ["head", "task.labels", *(f"{READER}.{name}" for name in section)]
    roles = {"squad": ("context", "question"), "choices": ("context", "question", "options"), "tagged": ("text",)}
    columns = [f"data.columns.{role}" for role in (*roles.get(task.reader, ("text", "pair")), "label")]
    own = {
        "labels": ["data.columns.labels", "task.separator"],
        "text": ["task.unanswerable"],
        "mentions": ["task.typed_as", "task.offsets"],
    }.get(task.answer, [])
    dialect = [f"data.{name}" for name in Dialect._fields if name != "rules"]
    return ["head", *(["task.layout"] if task.layout else columns), *own, *dialect]
