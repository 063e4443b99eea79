"""Do a file's predictions line up with a test set: as many rows, in the same order, or the same keys?"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from clue_ft.answers.registry import answer_type_of
from clue_ft.config.schema import TaskConfig, TestSet
from clue_ft.data.examples import Example
from clue_ft.leaderboard.predictions import Predictions
from clue_ft.utils.errors import some
from clue_ft.utils.files import digest


def against_examples(predictions: Predictions, task: TaskConfig, examples: Sequence[Example]) -> Iterator[str]:
    ids = [example.id for example in examples]
    if (answer_type := answer_type_of(task)).keyed:
        predicted, known = set(predictions.ids), set(ids)
        if missing := [key for key in ids if key not in predicted]:
            yield f"lacks {len(missing):,} keys ({some(missing)}). Predict every question."
        if extra := [key for key in predictions.ids if key not in known]:
            yield f"has {len(extra):,} unknown keys ({some(extra)}). Use the ids of the test file."
    elif len(predictions.ids) != len(ids):
        yield wrong_count(len(predictions.ids), len(ids))
    else:
        official = _as_numbers(ids)
        yield from _order(predictions.ids, _as_numbers(predictions.ids) == official, official)
        beyond = [
            row
            for row, (answer, example) in enumerate(zip(predictions.answers, examples, strict=True), 1)
            if answer is not None and not answer_type.is_possible(example, answer)
        ]
        if beyond:
            yield f"picks an option that the question lacks, in rows {some(beyond)}. Count options from 0."


def against_pins(predictions: Predictions, task: TaskConfig, test: TestSet) -> Iterator[str]:
    """From the facts in the task's YAML, which need no data."""
    ids = predictions.ids
    if (answer_type := answer_type_of(task)).keyed:
        yield from answer_type.key_problems(ids, test)
    elif test.rows is not None and len(ids) != test.rows:
        yield wrong_count(len(ids), test.rows)
    elif test.first_id is not None:
        official = range(int(test.first_id), int(test.first_id) + len(ids))
        yield from _order(ids, digest(_as_numbers(ids)) == test.ids, official)
    elif test.ids not in (None, digest(_as_numbers(ids))) and _as_numbers(ids) != list(range(len(ids))):
        yield "does not have the test file's ids in their order. Copy each row's id, and keep the rows' order."


def other_version(predictions: Predictions, task: TaskConfig, test: TestSet) -> TestSet | None:
    """Another version of the test set that these predictions fit, where they do not fit `test`."""
    fits = partial(answer_type_of(task).fits, predictions.ids)
    return None if fits(test) else next(filter(fits, task.tests), None)


def wrong_count(found: int, expected: int) -> str:
    return f"has {found:,} rows, and the test set {expected:,}. Write one row for each row of the test file."


def are_line_numbers(ids: list[Any], first: int) -> bool:
    """Whether each row that has an id has its line's number."""
    return all(key in (line, None) for line, key in enumerate(_as_numbers(ids), first))


def _order(predicted: list[Any], in_file_order: bool, official_ids: Iterable[Any]) -> Iterator[str]:
    """Where most rows have the test file's ids, or line numbers, each row must have its own.

    The leaderboard pairs rows by position and ignores ids. They matter as evidence of rows moved, lost or repeated.
    """
    ids, count = _as_numbers(predicted), len(predicted)
    if in_file_order or are_line_numbers(ids, 0):
        return
    given, official = Counter(map(str, ids)), Counter(map(str, official_ids))
    if len(given) == 1:  # one id for every row says nothing of their order
        return
    # Counting lines from 1 cannot be told from sorting a file whose shuffled ids start at 1, as CSL's do.
    if are_line_numbers(ids, 1) and given != official:
        return
    numberings = [official, *(Counter(map(str, range(first, first + count))) for first in (0, 1))]
    nearest = min(numberings, key=lambda numbering: (numbering - given).total())
    if sum(given[key] for key in nearest) <= count / 2:
        return
    if missing := nearest - given:
        fault = f"lacks the ids {some(missing)}, and has repeated or unknown ones ({some(given - nearest)})"
    else:
        as_text = sorted(ids, key=str)
        as_numbers = sorted(as_text, key=lambda key: len(str(key)))
        fault = f"has its rows {'re-sorted by id' if ids in (as_text, as_numbers) else 'out of order'}"
    yield (
        f"{fault}. The leaderboard pairs rows by position, so keep the test file's order, "
        "and give each row its `id` field or its line number from 0."
    )


def _as_numbers(ids: list[Any]) -> list[Any]:
    return [int(key) if _is_whole_number(key) else key for key in ids]


def _is_whole_number(key: object) -> bool:
    if isinstance(key, str):
        return len(key) < 19 and key.isdecimal()
    return isinstance(key, float) and key.is_integer()
