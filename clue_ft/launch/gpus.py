"""Which of a machine's GPUs are free, and sharing those among jobs."""

import logging
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from clue_ft.data.sources.locate import cache_folder
from clue_ft.results.naming import safe_name
from clue_ft.training.devices import list_cards, visible_cards
from clue_ft.utils.errors import UserError

log = logging.getLogger(__name__)

_BUSY_SHARE = 0.1  # of its memory; a desktop takes less


def free_gpus(needed: int = 0) -> list[str]:
    """The visible GPUs that nobody is using, as CUDA_VISIBLE_DEVICES takes them. Empty on a machine without any.

    A job for which some are `needed` gets busy ones too, if too few are free.
    """
    visible = visible_cards(cards := list_cards())
    busy = [
        name
        for name in visible
        for index, uuid, used in cards
        if used > _BUSY_SHARE and (name == index or uuid.startswith(name))
    ]
    free = [name for name in visible if name not in busy]
    if busy and len(free) < needed:
        log.warning(
            "Only %d of %d GPUs are free, so this job shares one with another program.", len(free), len(visible)
        )
        return [*free, *busy][:needed]
    if busy and not free:
        raise UserError(f"All {len(busy)} visible GPUs are in use. Wait for one, or leave hydra/launcher out.")
    if busy:
        log.info("Leaving out %d of %d GPUs, which are in use.", len(busy), len(visible))
    return free


@contextmanager
def claim(gpus: Sequence[str], count: int) -> Iterator[list[str]]:
    """Waits for `count` of the GPUs. The system frees them when this process ends, however it ends."""
    if 0 < len(gpus) < count:
        raise UserError(f"train.processes={count}, but only {len(gpus)} GPUs are free.")
    held: dict[str, FileLock] = {}
    try:
        if gpus:
            with _lock("queue"):  # or two jobs could each hold a part of what they need, and wait for ever
                while len(held) < count:
                    for gpu in gpus:
                        if gpu not in held and len(held) < count:
                            with suppress(Timeout):
                                (lock := _lock(gpu)).acquire(timeout=0.1)
                                held[gpu] = lock
        yield list(held)
    finally:
        for lock in held.values():
            lock.release()


def _lock(name: str) -> FileLock:
    return FileLock(cache_folder() / "gpus" / f"{safe_name(f'{socket.gethostname()}-{name}')}.lock")
