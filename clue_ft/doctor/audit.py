"""What a task's data looks like, to a reader and to a tokenizer."""

import logging
from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np
from tabulate import tabulate

from clue_ft.config.schema import Config
from clue_ft.data.splits import SPLITS, Split, load_split, sample
from clue_ft.plugins.loading import load_plugins
from clue_ft.results.trust import locate_model
from clue_ft.utils.errors import UserError

TOKENIZED_SAMPLE = 5000

log = logging.getLogger(__name__)


def audit(config: Config) -> str:
    splits = {name: split for name in SPLITS if (split := load_split(config.task, config.data, name))}
    if not splits:
        raise UserError("All splits are skipped, so there is nothing to audit.")
    trained_on = {example.content for example in splits["train"].examples} if "train" in splits else None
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
    is_pinned = name == "test" or config.task.fingerprints.keys() & {name, f"{name}_{config.data.split}"}
    return f"{split.source} {f'is the official {name} set' if is_pinned else 'has the official size'}"


def _counts(split: Split, trained_on: set[Hashable] | None) -> dict[str, Any]:
    examples = split.examples
    contents = [example.content for example in examples]
    lengths = [sum(map(len, example.texts)) for example in examples]
    counts = {"examples": len(examples), **split.repairs, "duplicates": len(contents) - len(set(contents))}
    if trained_on is not None:
        counts["also in train"] = sum(content in trained_on for content in contents)
    column = {name: f"{count:,}" for name, count in counts.items()}
    column["characters: median / 95% / most"] = " / ".join(f"{n:,.0f}" for n in np.percentile(lengths, [50, 95, 100]))
    labels = Counter(label for example in examples for label in example.classes).most_common()
    if labels:
        column["labels"] = str(len(labels))
        for row, (label, count) in (("commonest label", labels[0]), ("rarest label", labels[-1])):
            column[row] = f"{label} ({count / sum(n for _, n in labels):.1%})"
    return column


def _tokens(config: Config, splits: dict[str, Split]) -> dict[str, dict[str, str]]:
    from clue_ft.pipeline.build import load_head

    example, plugins = next(iter(splits.values())).examples[0], load_plugins(config, keys=["head"])
    head = load_head(config, locate_model(config.model, weights=False), example, plugins)
    columns = {}
    for name, split in splits.items():
        examples = sample(split.examples, TOKENIZED_SAMPLE)
        head.counts.clear()
        features = head.encode(examples)
        unknown = head.tokenizer.unknown_share([text for example in examples for text in example.texts])
        columns[name] = {
            "examples tokenized": f"{len(examples):,}",
            "tokens an example": f"{sum(feature.tokens for feature in features) / len(examples):,.0f}",
            f"truncated at {head.max_length} tokens": f"{head.counts.pop('truncated', 0) / len(examples):.1%}",
            **{what: f"{count:,}" for what, count in head.counts.items()},
            f"unknown to {config.model.name}": f"{unknown:.2%}",
        }
    return columns
