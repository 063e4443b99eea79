"""Sharing a machine's free GPUs among jobs that run side by side."""

import logging
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import pynvml
from filelock import FileLock, Timeout

from clue_ft.data.sources.locate import cache_folder
from clue_ft.results.naming import safe_name
from clue_ft.utils.errors import UserError

log = logging.getLogger(__name__)

_BUSY_SHARE = 0.1  # of its memory; a desktop takes less


def free_gpus() -> list[str]:
    """The visible GPUs that nobody is using, as CUDA_VISIBLE_DEVICES takes them. Empty on a machine without any."""
    cards, setting = _cards(), os.environ.get("CUDA_VISIBLE_DEVICES")
    # CUDA and NVML may number the cards differently, but agree on their UUIDs.
    names = [uuid for _, uuid, _ in cards] if setting is None else [name.strip() for name in setting.split(",")]
    visible = [name for name in names if name not in ("", "-1")]
    busy = [
        name
        for name in visible
        for index, uuid, used in cards
        if used > _BUSY_SHARE and (name == index or uuid.startswith(name))
    ]
    if busy:
        if len(busy) == len(visible):
            raise UserError(f"All {len(busy)} visible GPUs are in use. Wait for one, or leave hydra/launcher out.")
        log.info("Leaving out %d of %d GPUs, which are in use.", len(busy), len(visible))
    return [name for name in visible if name not in busy]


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


def _cards() -> list[tuple[str, str, float]]:
    """Each card's index, its UUID, and the share of its memory in use."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:  # no driver
        return []
    try:
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        return [(str(index), pynvml.nvmlDeviceGetUUID(card), _used_share(card)) for index, card in enumerate(handles)]
    finally:
        pynvml.nvmlShutdown()


def _used_share(card: object) -> float:
    try:
        memory = pynvml.nvmlDeviceGetMemoryInfo(card)
    except pynvml.NVMLError:  # a card that shares the host's memory
        return 0
    return memory.used / memory.total
