"""`head=likelihood` against lm-evaluation-harness, on the same model, prompts and precision.

pip install lm-eval
python -m benchmarks.likelihood task=tnews data.limit_dev=16

Each contender has a process of its own, for its peak memory. Loading is not timed, and tokenizing is.
"""

import argparse
import resource
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, cast

import numpy as np
from tabulate import tabulate

from clue_ft.config.schema import Config
from clue_ft.data.examples import Example
from clue_ft.heads.likelihood import LikelihoodHead
from clue_ft.pipeline.build import load_head, load_predictor
from clue_ft.pipeline.configure import configure
from clue_ft.pipeline.inputs import Inputs, load_inputs
from clue_ft.training.distributed import Distributed
from clue_ft.training.malloc import keeping_freed_memory

Scorer = Callable[[Sequence[Example]], np.ndarray]  # a score for each option of each example in turn

_DEFAULTS = (
    "model=smollm2-135m",
    "head=likelihood",
    "train.precision=fp32",
    "data.limit_test=0",
    "data.max_length=2048",
)


def ours(config: Config, inputs: Inputs) -> Scorer:
    predictor = load_predictor(config, inputs.checkpoint, inputs.example, Distributed(config.train.precision))

    def score(examples: Sequence[Example]) -> np.ndarray:
        with keeping_freed_memory(predictor.distributed.device):
            logits = predictor(examples, "dev").logits
        return logits[np.isfinite(logits)]

    return score


def harness(config: Config, inputs: Inputs, batch_size: int) -> Scorer:
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    head = cast(LikelihoodHead, load_head(config, inputs.checkpoint, inputs.example))
    dtype = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}[config.train.precision]
    model = HFLM(str(inputs.checkpoint), device=str(Distributed("fp32").device), dtype=dtype, batch_size=batch_size)

    def score(examples: Sequence[Example]) -> np.ndarray:
        pairs = [(head.context(example), option) for example in examples for option in head.options(example)]
        requests = [Instance("loglikelihood", {}, pair, index) for index, pair in enumerate(pairs)]
        return np.array([total for total, _ in model.loglikelihood(requests, disable_tqdm=True)])

    return score


def measure(words: list[str], batch_size: int | None) -> tuple[float, float, np.ndarray]:
    """Examples a second, peak GiB, and the scores."""
    config = configure(*_DEFAULTS, *words)
    inputs = load_inputs(config)
    examples = inputs.splits["dev"].examples
    score = ours(config, inputs) if batch_size is None else harness(config, inputs, batch_size)
    score([min(examples, key=lambda example: sum(map(len, example.texts)))])
    started = time.perf_counter()
    scores = score(examples)
    seconds = time.perf_counter() - started
    return len(examples) / seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="+", metavar="key=value")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 4, 16], help="lm-eval's (%(default)s)")
    arguments = parser.parse_args()
    rows: list[list[Any]] = []
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        speed, memory, scores = pool.submit(measure, arguments.words, None).result()
        for size in arguments.batch_sizes:
            theirs = pool.submit(measure, arguments.words, size).result()
            rows.append([f"lm-eval, batches of {size}", *theirs[:2], speed / theirs[0], abs(scores - theirs[2]).max()])
    headers = ("", "examples/s", "peak GiB", "our lead", "largest difference")
    print(tabulate([["clue_ft", speed, memory], *rows], headers, floatfmt=("", ".2f", ".2f", ".2f", ".0e")))


if __name__ == "__main__":
    main()
