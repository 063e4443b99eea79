"""What a task's data looks like, to a reader and to a tokenizer."""

import logging
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from tabulate import tabulate

from clue_ft.config import Config
from clue_ft.data.examples import BlankExample, Example, TaggedExample, gold, has_class, texts
from clue_ft.data.splits import SPLITS, Split, load_split, sample
from clue_ft.errors import UserError

TOKENIZED_SAMPLE = 5000

log = logging.getLogger(__name__)


def audit(config: Config) -> str:
    splits = {name: split for name in SPLITS if (split := load_split(config.task, config.data, name))}
    if not splits:
        raise UserError("All splits are skipped, so there is nothing to audit.")
    trained_on = set(map(_content, splits["train"].examples)) if "train" in splits else None
    columns = {name: _counts(split, None if name == "train" else trained_on) for name, split in splits.items()}
    try:
        for name, tokens in _tokens(config, splits).items():
            columns[name] |= tokens
    except UserError as error:
        log.warning("The figures that need a tokenizer are left out. %s", error)
    rows = dict.fromkeys(row for column in columns.values() for row in column)
    table = [[row, *(column.get(row, "") for column in columns.values())] for row in rows]
    alignment = ("left", *["right"] * len(columns))
    lines = [tabulate(table, [config.task.name, *columns], disable_numparse=True, colalign=alignment)]
    lines += [f"{name}: {split.unofficial or _verified(config, name, split)}" for name, split in splits.items()]
    return "\n".join(lines) + "\n"


def _verified(config: Config, name: str, split: Split) -> str:
    if not config.task.source.archive:
        return split.source
    return f"{split.source} {'is the official test set' if name == 'test' else 'has the official size'}"


def _content(example: Example) -> Hashable:
    return texts(example), example.blank if isinstance(example, BlankExample) else None


def _counts(split: Split, trained_on: set[Hashable] | None) -> dict[str, Any]:
    examples = split.examples
    contents = [_content(example) for example in examples]
    lengths = [sum(map(len, texts(example))) for example in examples]
    counts = {"examples": len(examples), **split.repairs, "duplicates": len(contents) - len(set(contents))}
    if trained_on is not None:
        counts["also in train"] = sum(content in trained_on for content in contents)
    column = {name: f"{count:,}" for name, count in counts.items()}
    column["characters: median / 95% / most"] = " / ".join(f"{n:,.0f}" for n in np.percentile(lengths, [50, 95, 100]))
    labels = Counter(_labels(examples)).most_common()
    if labels:
        column["labels"] = str(len(labels))
        for row, (label, count) in (("commonest label", labels[0]), ("rarest label", labels[-1])):
            column[row] = f"{label} ({count / sum(n for _, n in labels):.1%})"
    return column


def _labels(examples: list[Example]) -> Iterator[Hashable]:
    for example in examples:
        if isinstance(example, TaggedExample):
            yield from (mention.label for mention in example.label or ())
        elif has_class(example):
            yield gold(example)


def _tokens(config: Config, splits: dict[str, Split]) -> dict[str, dict[str, str]]:
    from clue_ft.encoders.checkpoint import locate
    from clue_ft.training.assembly import load_head

    head = load_head(config, locate(config.model, weights=False), next(iter(splits.values())).examples[0])
    columns = {}
    for name, split in splits.items():
        examples = sample(split.examples, TOKENIZED_SAMPLE)
        head.counts.clear()
        features = head.encode(examples)
        unknown = head.tokenizer.unknown_share([text for example in examples for text in texts(example)])
        columns[name] = {
            "examples tokenized": f"{len(examples):,}",
            "tokens an example": f"{sum(feature.tokens for feature in features) / len(examples):,.0f}",
            f"truncated at {head.max_length} tokens": f"{head.counts.pop('truncated', 0) / len(examples):.1%}",
            **{what: f"{count:,}" for what, count in head.counts.items()},
            f"unknown to {config.model.name}": f"{unknown:.2%}",
        }
    return columns
