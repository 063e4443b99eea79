"""How many jobs share a GPU. One batch of short texts cannot fill a modern one."""

import logging
import os
from collections.abc import Callable, Iterable
from typing import Any

from clue_ft.config.schema import AUTO
from clue_ft.config.validation import check_jobs_per_gpu
from clue_ft.launch.gpus import Pool, free_gpus
from clue_ft.launch.job import Draft
from clue_ft.training.devices import smallest_memory

_MOST_BY_ITSELF = 8
_USABLE_SHARE = 0.9
_CONTEXT_BYTES = 2**30  # of CUDA itself, in each process
_COPIES_OF_WEIGHTS = 4.5  # with their gradient, AdamW's two moments and a cast to half precision
_BYTES_PER_ACTIVATION = 48  # for each token, layer and hidden unit

log = logging.getLogger(__name__)


def gpu_pool(jobs_per_gpu: Any, drafts: Callable[[], Iterable[Draft]]) -> Pool:
    """The free GPUs. `drafts` lists the jobs, if their memory must be estimated."""
    check_jobs_per_gpu(jobs_per_gpu)
    gpus = tuple(free_gpus())
    if jobs_per_gpu != AUTO or not gpus:
        return Pool(gpus, jobs_per_gpu if gpus else 1)
    largest = max(map(_memory_needed, drafts()), default=1)
    by_memory = int(_USABLE_SHARE * smallest_memory() / largest)
    by_cores = (os.cpu_count() or 1) // len(gpus)  # each job's loop keeps a core busy
    count = max(1, min(by_memory, by_cores, _MOST_BY_ITSELF))
    log.info("Running %d jobs on each GPU, since the largest may take %.1f GiB.", count, largest / 2**30)
    return Pool(gpus, count)


def _memory_needed(draft: Draft) -> float:
    """A rough upper estimate, for a full micro-batch. A job that needs more is run again on a GPU of its own."""
    from clue_ft.backbones.loading import load_config  # which imports torch
    from clue_ft.training.batching import GPU_TOKENS

    config, checkpoint = draft.config, draft.inputs.checkpoint
    model = load_config(checkpoint, config.model)
    weights = 4 * model.hidden_size * (model.vocab_size + 12 * model.hidden_size * model.num_hidden_layers)
    activations = (config.train.max_tokens or GPU_TOKENS) * model.num_hidden_layers * model.hidden_size
    return _CONTEXT_BYTES + _COPIES_OF_WEIGHTS * weights + _BYTES_PER_ACTIVATION * activations
