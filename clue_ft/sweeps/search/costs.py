"""What a search's runs would cost, by a few timed updates, and cutting a default recipe to the time that there is."""

import bisect
import logging
import math
from collections.abc import Sequence
from dataclasses import replace

from clue_ft.launch.job import Draft
from clue_ft.sweeps.plan import Planner
from clue_ft.training.schedule import total_updates
from clue_ft.training.seeds import keeping_random_state
from clue_ft.utils.console import quietly
from clue_ft.utils.errors import UserError

_FEWEST_UPDATES = 10
_LOADS = 3  # a run also saves its model, and loads it again to check it
_START_SECONDS = 0.5


class Quote:
    """The seconds that a job would take, with its first stages, if its own run had any number of updates."""

    def __init__(self, planner: Planner, drafts: Sequence[Draft], slowdown: float) -> None:
        self._draft = drafts[-1]
        self._slowdown = slowdown
        with quietly(logging.WARNING), keeping_random_state():
            *stages, own = map(planner.planned, drafts)
            if cause := next((run.cause for run in (*stages, own) if run.cause), None):
                raise UserError(cause)
            if self._draft.config.train.shard:
                raise UserError("tune.budget times a run in one process, so it cannot go with train.shard.")
            self._measurement = planner.measurement(self._draft)
        self._stage_seconds = sum(stage.seconds_left for stage in stages)
        self._left = own.left  # of the whole recipe, which an earlier command may have trained
        self.updates = total_updates(self._draft.config.train, self._measurement.updates_per_epoch)
        self.fewest = min(self.updates, _FEWEST_UPDATES)

    def seconds(self, updates: int | None = None) -> float:
        is_whole = updates in (None, self.updates)
        if is_whole and not self._left:
            return _START_SECONDS
        config = self._draft.config
        train = config.train if is_whole else replace(config.train, max_steps=updates)
        cost = self._measurement.cost(train, self._draft.inputs, config.data.reserve)
        start = _START_SECONDS + (_LOADS - 1) * self._measurement.load_seconds
        training = cost.train_seconds * (self._left if is_whole else 1)
        return self._slowdown * (self._stage_seconds + start + training + cost.other_seconds)

    def most_updates(self, seconds: float) -> int:
        """That fit in this time, but never fewer than `fewest`."""
        if self.seconds() <= seconds:
            return self.updates
        return max(self.fewest, bisect.bisect(range(1, self.updates), seconds, key=self.seconds))


def duration(seconds: Sequence[float], jobs: int) -> float:
    """Of a round in which the longest start first, `jobs` at a time."""
    ends = [0.0] * jobs
    for own in sorted(seconds, reverse=True):
        ends[ends.index(min(ends))] += own
    return max(ends)


def cut_to_fit(quotes: Sequence[Quote], seconds: float, jobs: int) -> list[int]:
    """The updates of each. Those that are cut get the same time, so a cheap task stays whole."""

    def updates(cap: float) -> list[int]:
        return [quote.most_updates(cap) for quote in quotes]

    def needs(tenths: int) -> float:
        counts = updates(tenths / 10)
        return duration([quote.seconds(count) for quote, count in zip(quotes, counts, strict=True)], jobs)

    caps = range(math.ceil(10 * seconds) + 1)
    return updates(max(0, bisect.bisect(caps, seconds, key=needs) - 1) / 10)
