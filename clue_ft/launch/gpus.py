"""Where a run trains: in how many processes, and on which of the machine's GPUs."""

import logging
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from itertools import cycle, product
from typing import NamedTuple

from filelock import FileLock, Timeout

from clue_ft.data.sources.locate import cache_folder
from clue_ft.results.naming import safe_name
from clue_ft.training.devices import list_cards, visible_cards
from clue_ft.utils.environment import world_size
from clue_ft.utils.errors import UserError

log = logging.getLogger(__name__)

_BUSY_SHARE = 0.1  # of its memory; a desktop takes less
_JOBS_ON_A_CPU = 2  # joblib's own default is one for each core, and BERT-base takes gigabytes


class Workers(NamedTuple):
    """The processes to start for a run."""

    processes: int
    gpus: Sequence[str] = ()  # as CUDA_VISIBLE_DEVICES takes them; none leaves that variable as it is
    share_gpus: bool = False  # with other jobs


class Pool(NamedTuple):
    """The GPUs that parallel jobs share out. A machine without any has an empty one."""

    gpus: Sequence[str]
    jobs_per_gpu: int = 1
    whole: bool = False  # whether this job takes every place on its GPUs

    @property
    def jobs(self) -> int:
        """How many run at a time."""
        return len(self.gpus) * self.jobs_per_gpu or _JOBS_ON_A_CPU


@contextmanager
def allocate(asked: int | None, isolated: bool = False, pool: Pool | None = None) -> Iterator[Workers | None]:
    """Yield the workers for a run with `train.processes=asked`, and hold their GPUs. None says to train right here.

    A parallel sweep passes the `pool` that was free when it began, since its own jobs make those GPUs look busy.
    """
    if pool is None and ("LOCAL_RANK" in os.environ or world_size() > 1):  # as under torchrun
        if asked not in (None, world_size(), int(os.environ.get("LOCAL_WORLD_SIZE", 0))):
            raise UserError(f"train.processes={asked}, but the launcher started {world_size()}. Leave the key out.")
        yield None
        return
    count = asked or 1
    if pool is None:
        present = _count_gpus()
        if 0 < present < count:
            raise UserError(f"train.processes={asked}, but this machine has {present} GPUs.")
        if "SLURM_JOB_ID" in os.environ:  # all the GPUs that such a job sees were asked for
            count = asked or present or 1
        elif present > 1:
            pool = Pool(free_gpus(needed=count))
    if pool is None:
        yield Workers(count) if isolated or count > 1 else None
    else:  # a process cannot change its GPU, so even one GPU takes a new process
        with claim(pool, count) as gpus:
            yield Workers(count, gpus, share_gpus=bool(gpus) and pool.jobs_per_gpu > 1 and not pool.whole)


def _count_gpus() -> int:
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0  # `device_count` also counts cards of no use


def free_gpus(needed: int = 0) -> list[str]:
    """The visible GPUs that nobody is using, as CUDA_VISIBLE_DEVICES takes them. Empty on a machine without any.

    A job for which some are `needed` gets busy ones too, if too few are free.
    """
    cards = list_cards()
    visible = visible_cards(cards)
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
def claim(pool: Pool, count: int) -> Iterator[list[str]]:
    """Waits for a place on `count` of the GPUs. The system frees them when this process ends, however it ends."""
    if 0 < len(pool.gpus) < count:
        raise UserError(f"train.processes={count}, but only {len(pool.gpus)} GPUs are free.")
    wanted = pool.jobs_per_gpu if pool.whole else 1
    held: dict[str, dict[int, FileLock]] = {gpu: {} for gpu in pool.gpus}  # by the number of the place

    def complete() -> list[str]:
        return [gpu for gpu, places in held.items() if len(places) == wanted]

    with ExitStack() as locks:
        # In a queue, or two jobs could each hold a part of what they need, and wait for ever.
        with _lock("queue") if pool.gpus else nullcontext():
            # Every GPU's first place is tried before any second one, which spreads the jobs.
            for place, gpu in cycle(product(range(pool.jobs_per_gpu), pool.gpus)):
                if len(complete()) == count:
                    break
                if place not in held[gpu] and gpu not in complete():
                    with suppress(Timeout):
                        lock = _lock(f"{gpu}-{place}" if place else gpu)
                        held[gpu][place] = locks.enter_context(lock.acquire(timeout=0.02))
        for gpu in held.keys() - complete():
            for lock in held[gpu].values():
                lock.release()
        yield complete()


def _lock(name: str) -> FileLock:
    return FileLock(cache_folder() / "gpus" / f"{safe_name(f'{socket.gethostname()}-{name}')}.lock")
