"""What the launcher (torchrun, srun, mpirun) says of this process: its rank, and the world size."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from clue_ft.utils.errors import UserError

# Launchers that start several copies without setting torch's variables: their size, rank and local rank.
_OTHER_LAUNCHERS = (
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_LOCALID"),
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("PMI_SIZE", "PMI_RANK", "MPI_LOCALRANKID"),
)

SHARED_GPU = "CLUE_FT_SHARED_GPU"  # set in a worker whose GPU also serves other jobs of its sweep
OUT_OF_TIME = 14  # in place of a signal's number, for a run that stops at its deadline. It is that of SIGALRM.
_DEADLINE = "CLUE_FT_DEADLINE"


def adopt_launcher() -> None:
    """Join the copies that srun or mpirun started into one run, or refuse to let them train apart."""
    environment = os.environ
    for size, rank, local_rank in _OTHER_LAUNCHERS:
        if "WORLD_SIZE" not in environment and int(environment.get(size, 1)) > 1:
            environment.update(
                WORLD_SIZE=environment[size], RANK=environment[rank], LOCAL_RANK=environment.get(local_rank, "0")
            )
    needed = ("RANK", "LOCAL_RANK", "MASTER_ADDR", "MASTER_PORT")
    if world_size() > 1 and (unset := [name for name in needed if name not in environment]):
        raise UserError(
            f"This is one of {world_size()} copies that cannot find each other, and each would train alone. "
            f"Export {' and '.join(unset)}, or start one copy with train.processes={world_size()}."
        )


def world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def is_main_process() -> bool:
    return world_size() == 1 or os.environ.get("RANK", "0") == "0"


def shares_gpu() -> bool:
    return SHARED_GPU in os.environ


@contextmanager
def until(deadline: float | None) -> Iterator[None]:
    """Runs in this process and its workers save and stop at this `time.time()`, as they would on a signal."""
    if deadline is not None:
        os.environ[_DEADLINE] = str(deadline)
    try:
        yield
    finally:
        os.environ.pop(_DEADLINE, None)


def is_out_of_time() -> bool:
    return time.time() > float(os.environ.get(_DEADLINE, math.inf))
