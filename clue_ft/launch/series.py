"""A process that trains one job after another keeps what the next can use: data, proofs and memory pages."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from clue_ft.utils.memo import remembering


@contextmanager
def series_of_jobs() -> Iterator[None]:
    import torch

    import clue_ft.pipeline.run  # noqa: F401 (so that all its libraries are frozen)
    from clue_ft.training.malloc import keeping_freed_memory
    from clue_ft.training.precision import device_type

    # Each job's model is freed by a full collection, which should not walk all of torch and `transformers` again.
    is_ours_to_freeze = not gc.get_freeze_count()
    if is_ours_to_freeze:
        gc.collect()
        gc.freeze()
    try:
        with remembering(), keeping_freed_memory(torch.device(device_type())):
            yield
    finally:
        if is_ours_to_freeze:
            gc.unfreeze()


def free_last_job() -> None:
    """Its model has reference cycles, and would else stay beside the next one."""
    import torch

    gc.collect()
    torch.cuda.empty_cache()
