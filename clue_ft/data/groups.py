"""Which examples must stay on one side of a split, since dev would otherwise be scored on what was learnt by heart."""

import re
from collections.abc import Hashable, Sequence

from clue_ft.data.examples import Example, normalized
from clue_ft.utils.errors import UserError
from clue_ft.utils.values import group_by


def groups_of(examples: Sequence[Example], grouped_by: str | None = None, near_copies: bool = True) -> list[list[int]]:
    """The positions of each group's examples, in file order.

    A group is decoded jointly, or shares the text that `grouped_by` names, or its passage, or all its texts.
    With `near_copies`, texts are compared as `normalized` gives them.
    """
    if grouped_by and near_copies and getattr(examples[0], grouped_by, None) is None:
        raise UserError(f"task.grouped_by={grouped_by} names a text that these examples do not have. Leave it out.")
    spelling = normalized if near_copies else str

    def group(position: int) -> Hashable:
        example = examples[position]
        if example.decoded_with is not None:
            return example.decoded_with
        named = getattr(example, grouped_by, None) if grouped_by else None
        if named is not None:
            return re.sub(r"[\W_]", "", spelling(named))  # WSC's marks differ within a group
        shared = example.shared_text
        return spelling(shared) if isinstance(shared, str) else tuple(map(spelling, shared))

    return list(group_by(range(len(examples)), group).values())
