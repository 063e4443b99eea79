"""A machine's GPUs: whether torch can use them, which are free, and sharing those among jobs."""

import logging
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import pynvml
from filelock import FileLock, Timeout

from clue_ft.data.sources.locate import cache_folder
from clue_ft.results.naming import safe_name
from clue_ft.utils.errors import UserError, first_line

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)

_BUSY_SHARE = 0.1  # of its memory; a desktop takes less


def check_device(device: "torch.device") -> str:
    """Return the device's name. Refuse to train on the CPU beside a GPU, or on a GPU that cannot run a kernel."""
    import torch

    cure = 'Install a build of torch that fits, from pytorch.org, or set CUDA_VISIBLE_DEVICES="" to train on the CPU.'
    if device.type == "mps":
        return "Apple's GPU"
    if device.type != "cuda":
        if _visible(cards := _cards()) and cards:
            cause = f"needs a driver for CUDA {torch.version.cuda}" if torch.version.cuda else "is built without CUDA"
            raise UserError(f"This machine has a GPU, but torch {torch.__version__} cannot use it: it {cause}. {cure}")
        return "the CPU"
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        raise UserError(f"torch {torch.__version__} cannot run on this GPU ({first_line(error)}). {cure}") from error
    return torch.cuda.get_device_name(device)


def free_gpus(needed: int = 0) -> list[str]:
    """The visible GPUs that nobody is using, as CUDA_VISIBLE_DEVICES takes them. Empty on a machine without any.

    A job for which some are `needed` gets busy ones too, if too few are free.
    """
    visible = _visible(cards := _cards())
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


def _visible(cards: list[tuple[str, str, float]]) -> list[str]:
    setting = os.environ.get("CUDA_VISIBLE_DEVICES")
    # CUDA and NVML may number the cards differently, but agree on their UUIDs.
    names = [uuid for _, uuid, _ in cards] if setting is None else [name.strip() for name in setting.split(",")]
    return [name for name in names if name not in ("", "-1")]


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
