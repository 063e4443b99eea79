"""Which task each update trains. Like the order of the examples, it depends on the seed and the epoch alone."""

from collections.abc import Sequence

import numpy as np

from clue_ft.utils.errors import UserError

_STREAM = 2**31 + 2  # apart from those of the examples' order and of the methods
_MOST_UPDATES = 10_000_000  # in an epoch


class Mixture:
    """An epoch is one pass over the first task that has any batches, with the others' updates spread through it."""

    def __init__(self, sizes: Sequence[int], temperature: float, seed: int) -> None:
        """`sizes` are the batches in one pass over each task."""
        self._lead = next((task for task, size in enumerate(sizes) if size), 0)
        unit = sizes[self._lead]
        self.counts = [max(1, round(unit * (size / unit) ** (1 / temperature))) if size else 0 for size in sizes]
        self.per_epoch = sum(self.counts)
        if self.per_epoch > max(unit, _MOST_UPDATES):
            raise UserError(
                f"With train.task_temperature={temperature}, an epoch would have {self.per_epoch:,} updates. Raise it."
            )
        self._seed = seed
        self._epoch = -1
        self._tasks = self._turns = np.arange(0)

    def __getitem__(self, step: int) -> tuple[int, int]:
        """The task of this update, and how many updates that task has had before."""
        epoch, place = divmod(step, self.per_epoch)
        self._draw(epoch)
        task = int(self._tasks[place])
        return task, epoch * self.counts[task] + int(self._turns[place])

    def drawn(self, steps: int) -> list[int]:
        """Each task's updates among the first `steps`."""
        if not steps:
            return [0] * len(self.counts)
        epoch, place = divmod(steps - 1, self.per_epoch)
        self._draw(epoch)
        in_epoch = np.bincount(self._tasks[: place + 1], minlength=len(self.counts))
        return (epoch * np.array(self.counts) + in_epoch).tolist()

    def _draw(self, epoch: int) -> None:
        """A task with n updates gets one at a random time in each nth of the epoch, so any stretch has the same mix.

        The leading task has the first and the last, so that it is scored right after an update of its own.
        """
        if epoch == self._epoch:
            return
        random = np.random.RandomState([self._seed, epoch, _STREAM])
        turns = [np.arange(count) for count in self.counts]
        times = [(own + random.random_sample(len(own))) / max(1, len(own)) for own in turns]
        times[self._lead][-1] = 1
        times[self._lead][0] = -1
        order = np.argsort(np.concatenate(times), kind="stable")
        self._tasks = np.repeat(np.arange(len(turns)), self.counts)[order]
        self._turns = np.concatenate(turns)[order]
        self._epoch = epoch
