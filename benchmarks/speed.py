"""clue_ft beside transformers.Trainer, on the same examples, taking turns step by step.

python -m benchmarks.speed data.dir=DIR
python -m benchmarks.speed --cases ocnli,predict-ocnli --steps 50 data.dir=DIR train.precision=fp32
"""

import argparse
import multiprocessing
import random
from collections.abc import Iterator
from statistics import harmonic_mean
from typing import Any, NamedTuple

import numpy as np
import torch
from tabulate import tabulate
from transformers.trainer_pt_utils import get_length_grouped_indices

from benchmarks.contenders import OURS, PEERS, Batches, compete
from benchmarks.limit import flops, matmul_rates
from clue_ft.backbones.checkpoint import locate
from clue_ft.backbones.loading import load_config
from clue_ft.config.schema import Config
from clue_ft.data.splits import load_split
from clue_ft.heads.base import Feature
from clue_ft.pipeline.build import load_head
from clue_ft.pipeline.configure import configure
from clue_ft.training.distributed import Distributed
from clue_ft.training.malloc import keeping_freed_memory

_GROUP = 50  # Trainer's length grouping sorts this many batches at a time
_BATCHES_A_PREDICTION = 8
_WARM_UP = 2  # the first step makes Adam's moments, and the second first holds them beside the activations


class Case(NamedTuple):
    task: str
    batch_size: int  # small for the long tasks, so that the peer fits in 24 GB
    peers: tuple[str, ...]
    steps: int
    predict: bool = False


CASES = {
    "ocnli": Case("ocnli", 32, PEERS[:2], steps=24),
    "tnews": Case("tnews", 32, PEERS[:2], steps=24),
    "cmrc": Case("cmrc", 8, PEERS[:1], steps=8),
    "c3": Case("c3", 4, PEERS[:1], steps=8),
    "predict-ocnli": Case("ocnli", 32, PEERS[:1], steps=8, predict=True),
    "predict-tnews": Case("tnews", 32, PEERS[:1], steps=8, predict=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("settings", nargs="*", metavar="key=value")
    parser.add_argument("--cases", type=lambda text: text.split(","), default=list(CASES), help=",".join(CASES))
    parser.add_argument("--peers", type=lambda text: text.split(","), help=f"{','.join(PEERS)} (each case's own)")
    parser.add_argument("--steps", type=int, help="timed steps, after two to warm up (24, or 8 long ones)")
    arguments = parser.parse_intermixed_args()
    for name in arguments.cases:
        case = CASES[name]._replace(peers=arguments.peers or CASES[name].peers)
        own = ("model=bert-base", f"task={case.task}", f"train.batch_size={case.batch_size}")
        config = configure(*own, *arguments.settings)
        print(f"\n{name}, {measure(case, config, arguments.steps or case.steps)}", flush=True)


def measure(case: Case, config: Config, steps: int) -> str:
    distributed, checkpoint = Distributed(config.train.precision), locate(config.model)
    model = load_config(checkpoint, config.model)
    size = config.train.batch_size * (_BATCHES_A_PREDICTION if case.predict else 1)
    config.data.limit_train = size * max(_GROUP, steps)
    split = load_split(config.task, config.data, "train")
    assert split is not None
    grouped, shuffled = draw_batches(
        load_head(config, checkpoint, split.examples[0]).encode(split.examples), size, steps
    )
    batches = {name: grouped if name == "grouped" else shuffled for name in (OURS, *case.peers)}

    seconds: dict[str, list[float]] = {name: [] for name in batches}
    memory, rates = {}, []
    for name, took, peak in take_turns(case, config, split.examples[0], batches):
        seconds[name].append(took)
        memory[name] = peak
        if name == OURS:
            with keeping_freed_memory(distributed.device):  # or page faults would lower the limit
                rates.append(matmul_rates(model, distributed))

    tokens = {name: np.array([sum(f.tokens for f in batch) for batch in own]) for name, own in batches.items()}
    # The steps as they came, and then resampled, for an interval.
    draws = np.vstack([np.arange(steps), np.random.RandomState(0).randint(steps, size=(2000, steps))])
    speeds = {name: tokens[name][draws].sum(1) / np.array(seconds[name])[draws].sum(1) for name in batches}
    # The harmonic mean is the rate over the whole time, as the contenders' speeds are.
    rate, fastest = max((harmonic_mean([each[way] for each in rates]), way) for way in rates[0])
    limit = rate * tokens[OURS].sum() / flops(model, shuffled, case.predict)
    rows = [
        (
            name,
            f"{speeds[name][0]:,.0f}",
            f"{speeds[name][0] / limit:.0%}",
            f"{memory[name] / 2**30:.2f}",
            "" if name == OURS else _with_interval(speeds[OURS] / speeds[name]),
        )
        for name in batches
    ]
    return (
        f"batch {config.train.batch_size}, {steps} steps, {model.num_hidden_layers} layers, "
        f"{distributed.device} {distributed.precision}\n"
        + tabulate(rows, ("", "real tokens/s", "of the limit", "peak GiB", "clue_ft over it (95% interval)"))
        + f"\nlimit: {limit:,.0f} tokens/s, from matrix products at {rate / 1e9:,.0f} GFLOP/s ({fastest})"
        + f"\ndynamic padding: {padding_factor(shuffled, config.train.batch_size):.2f} tokens for each real one"
    )


def _with_interval(ratios: np.ndarray) -> str:
    low, high = np.percentile(ratios[1:], [2.5, 97.5])
    return f"{ratios[0]:.2f}x ({low:.2f} to {high:.2f})"


def padding_factor(batches: Batches, batch_size: int) -> float:
    """What leaving out the padding can gain by itself. Dummy options are not counted."""
    features = [feature for batch in batches for feature in batch]
    cuts = [features[start : start + batch_size] for start in range(0, len(features), batch_size)]
    padded = sum(max(f.longest for f in cut) * sum(len(f.rows) for f in cut) for cut in cuts)
    return padded / sum(feature.tokens for feature in features)


def draw_batches(features: list[Feature], size: int, steps: int) -> tuple[Batches, Batches]:
    """The same features twice: in the batches of Trainer's length grouping, from long to short, and shuffled.

    Grouping only the few that are timed would pad more than a real run does, so many are grouped and a few taken.
    """
    lengths, generator = [feature.longest for feature in features], torch.Generator().manual_seed(0)
    order = get_length_grouped_indices(lengths, size, _GROUP, generator)
    count = min(len(features) // size, max(_GROUP, steps))
    starts = [int((step + 0.5) * count / steps) * size for step in range(steps)]
    grouped = [[features[index] for index in order[start : start + size]] for start in starts]
    mixed = random.Random(0).sample([feature for batch in grouped for feature in batch], size * steps)
    return grouped, [mixed[start : start + size] for start in range(0, len(mixed), size)]


def take_turns(
    case: Case, config: Config, example: Any, batches: dict[str, Batches]
) -> Iterator[tuple[str, float, int]]:
    """Only one contender runs at a time, so a machine that drifts slows all alike."""
    context, pipes, processes = multiprocessing.get_context("spawn"), {}, []
    for name, own in batches.items():
        pipes[name], far_end = context.Pipe()
        arguments = (name, case.predict, config, example, [own[0]] * _WARM_UP + own, far_end)
        processes.append(context.Process(target=compete, args=arguments, daemon=True))
        processes[-1].start()
        far_end.close()
    for pipe in pipes.values():
        pipe.recv()
        for _ in range(_WARM_UP - 1):
            pipe.send(True)
            pipe.recv()
    for _ in batches[OURS]:
        for name, pipe in pipes.items():
            pipe.send(True)
            seconds, peak = pipe.recv()
            yield name, seconds, peak
    for pipe, process in zip(pipes.values(), processes, strict=True):
        pipe.send(False)
        process.join()


if __name__ == "__main__":
    main()
