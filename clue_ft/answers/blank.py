"""ChID: an option for each tagged blank, in a submission that is keyed by the tags."""

from collections.abc import Iterator, Sequence
from typing import Any

from clue_ft.answers.option import OptionAnswer
from clue_ft.config.schema import TestSet
from clue_ft.data.examples import Answer
from clue_ft.data.io.records import Node
from clue_ft.data.readers.clue import BLANK_TAG
from clue_ft.utils.errors import UserError, some

_CANDIDATES = 10


class BlankAnswer(OptionAnswer):
    keyed = True

    def from_submission(self, node: Node) -> Answer:
        if type(node.value) is int and 0 <= node.value < _CANDIDATES:
            return node.value
        raise UserError(f"Write the chosen option's index as a number, from 0 to {_CANDIDATES - 1}.")

    def key_problems(self, keys: Sequence[Any], test: TestSet) -> Iterator[str]:
        """The test set's tags are not published, but they are numbered without gaps."""
        if malformed := [key for key in keys if not BLANK_TAG.fullmatch(key)]:
            yield f"has keys that are not tags ({some(malformed)}). Write whole tags, such as {test.first_id}."
        elif test.first_id not in keys:
            yield f"lacks the key {test.first_id}, the first blank of the test set. Predict every blank of it."
        elif gaps := _gaps(keys):
            yield f"lacks {gaps:,} keys between {min(keys)} and {max(keys)}, or has unknown ones. Predict every blank."

    def fits(self, ids: Sequence[Any], test: TestSet) -> bool:
        return test.first_id in ids


def _gaps(tags: Sequence[str]) -> int:
    numbers = [int(tag.strip("#").removeprefix("idiom")[:18]) for tag in tags]
    return max(numbers) - min(numbers) + 1 - len(numbers)
