"""Dividing dev into the examples that choose, and a reserve that has no part in any choice."""

import numpy as np

from clue_ft.config.schema import Config
from clue_ft.data.holdout import hold_out
from clue_ft.data.leaks import copy_hashes
from clue_ft.data.splits import Split


def divide_dev(config: Config, dev: Split, train: Split | None) -> tuple[list[int], list[int]]:
    """The rows of each part, the same for every seed. Without `data.reserve`, all of dev chooses.

    Examples that occur in train are in neither part, since they reward memorizing and a test set does not. If they are
    most of dev, they help to choose.
    """
    rows = list(range(len(dev.examples)))
    if not config.data.reserve:
        return rows, []
    trained_on = train.derived(copy_hashes) if train else copy_hashes([])
    unseen = np.flatnonzero(~np.isin(dev.derived(copy_hashes), trained_on)).tolist()
    if not unseen:
        return rows, []
    _, reserved = hold_out([dev.examples[row] for row in unseen], config.data.reserve, config.task.grouped_by)
    if 2 * len(unseen) >= len(rows):
        rows = unseen
    kept_back = set(map(id, reserved))
    choosing = [row for row in rows if id(dev.examples[row]) not in kept_back]
    return choosing, [row for row in rows if id(dev.examples[row]) in kept_back]
