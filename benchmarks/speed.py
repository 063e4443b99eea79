"""clue_ft beside transformers.Trainer, on the same examples, taking turns step by step.

python -m benchmarks.speed data.dir=DIR
python -m benchmarks.speed --cases ocnli,predict-ocnli --steps 50 data.dir=DIR train.precision=bf16
"""

import argparse
import multiprocessing
import random
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from tabulate import tabulate
from transformers.trainer_pt_utils import get_length_grouped_indices

from benchmarks.contenders import OURS, PEERS, Batches, compete
from clue_ft.backbones.checkpoint import locate
from clue_ft.backbones.loading import load_config
from clue_ft.config.schema import Config
from clue_ft.data.splits import load_split
from clue_ft.doctor.race import synchronized_clock
from clue_ft.heads.base import Feature
from clue_ft.pipeline.build import load_head
from clue_ft.pipeline.configure import configure
from clue_ft.training.distributed import Distributed

_GROUP = 50  # Trainer's length grouping sorts this many batches at a time
_BATCHES_A_PREDICTION = 4
_WARM_UP = 2  # the first step makes Adam's moments, and the second first holds them beside the activations


class Case(NamedTuple):
    task: str
    batch_size: int  # small for the long tasks, so that the peer fits in 24 GB
    peers: tuple[str, ...]
    predict: bool = False


CASES = {
    "ocnli": Case("ocnli", 32, PEERS),
    "tnews": Case("tnews", 32, PEERS),
    "cmrc": Case("cmrc", 8, PEERS[:1]),
    "c3": Case("c3", 4, PEERS[:1]),
    "predict-ocnli": Case("ocnli", 32, PEERS[:1], predict=True),
    "predict-tnews": Case("tnews", 32, PEERS[:1], predict=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("settings", nargs="*", metavar="key=value")
    parser.add_argument("--cases", type=lambda text: text.split(","), default=list(CASES), help=",".join(CASES))
    parser.add_argument("--peers", type=lambda text: text.split(","), help=f"{','.join(PEERS)} (each case's own)")
    parser.add_argument("--steps", type=int, default=6, help="timed steps, after two to warm up (%(default)s)")
    arguments = parser.parse_intermixed_args()
    for name in arguments.cases:
        case = CASES[name]._replace(peers=arguments.peers or CASES[name].peers)
        own = ("model=bert-base", f"task={case.task}", f"train.batch_size={case.batch_size}")
        config = configure(*own, *arguments.settings)
        print(f"\n{name}, {measure(case, config, arguments.steps)}", flush=True)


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
        rates.append(matmul_rate(model, distributed))

    tokens = {name: np.array([sum(f.tokens for f in batch) for batch in own]) for name, own in batches.items()}
    speeds = {name: tokens[name] / seconds[name] for name in batches}
    overall = {name: tokens[name].sum() / sum(seconds[name]) for name in batches}
    limit = np.mean(rates) * tokens[OURS].sum() / flops(model, shuffled, case.predict)
    rows = [
        (
            name,
            f"{overall[name]:,.0f}",
            f"{overall[name] / limit:.0%}",
            f"{memory[name] / 2**30:.2f}",
            "" if name == OURS else f"{overall[OURS] / overall[name]:.2f}x ({ratios.min():.2f} to {ratios.max():.2f})",
        )
        for name in batches
        for ratios in [speeds[OURS] / speeds[name]]
    ]
    return (
        f"batch {config.train.batch_size}, {steps} steps, {model.num_hidden_layers} layers, "
        f"{distributed.device} {distributed.precision}\n"
        + tabulate(rows, ("", "real tokens/s", "of the limit", "peak GiB", "clue_ft over it (range of steps)"))
        + f"\nlimit: {limit:,.0f} tokens/s, from matrix products at {np.mean(rates) / 1e9:,.0f} GFLOP/s "
        f"({min(rates) / 1e9:,.0f} to {max(rates) / 1e9:,.0f})"
        + f"\ndynamic padding: {padding_factor(shuffled, config.train.batch_size):.2f} tokens for each real one"
    )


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
        pipes[name].recv()
        for _ in range(_WARM_UP - 1):
            pipes[name].send(True)
            pipes[name].recv()
    for _ in batches[OURS]:
        for name, pipe in pipes.items():
            pipe.send(True)
            seconds, peak = pipe.recv()
            yield name, seconds, peak
    for pipe, process in zip(pipes.values(), processes, strict=True):
        pipe.send(False)
        process.join()


def matmul_rate(model: Any, distributed: Distributed) -> float:
    """FLOP/s of the model's widest product, at a size that fills the device."""
    rows, repeats = (2048, 3) if distributed.device.type == "cpu" else (16384, 50)
    dtype = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[distributed.precision]
    left = torch.randn(rows, model.hidden_size, device=distributed.device, dtype=dtype)
    right = torch.randn(model.hidden_size, model.intermediate_size, device=distributed.device, dtype=dtype)
    product, started = left @ right, synchronized_clock()
    for _ in range(repeats):
        torch.mm(left, right, out=product)
    return repeats * 2 * left.numel() * right.shape[1] / (synchronized_clock() - started)


def flops(model: Any, batches: Batches, predict: bool) -> float:
    """Of every layer on every real token: six linear maps and attention's two products. Backward costs double."""
    lengths = np.array([len(row.ids) for batch in batches for feature in batch for row in feature.rows])
    per_token = 2 * model.hidden_size * (4 * model.hidden_size + 2 * model.intermediate_size + 2 * lengths)
    return float((lengths * per_token).sum()) * model.num_hidden_layers * (1 if predict else 3)


if __name__ == "__main__":
    main()
