"""The doctor's report, line by line as the checks end. It names no path, user or host, so it is safe to paste."""

import logging
import platform
import tempfile
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from logging.handlers import BufferingHandler
from pathlib import Path

import psutil
import torch

from clue_ft.backbones.linear import processor_name
from clue_ft.backbones.quiet import quiet_transformers
from clue_ft.doctor.checks import Verdict, check_prediction, check_resuming, check_training
from clue_ft.doctor.race import race
from clue_ft.doctor.stand_in import StandIn
from clue_ft.training.devices import check_device
from clue_ft.training.precision import device_type, has_precision, resolve_precision
from clue_ft.utils.errors import first_line
from clue_ft.utils.version import __version__


@quiet_transformers()
def examine(write: Callable[[str], None]) -> bool:
    """Returns whether every check passed."""
    for name, value in _machine():
        write(f"{name:<12}{value}")
    write(f"{'trains on':<12}{check_device(torch.device(device_type()))}, by default in {resolve_precision('auto')}\n")
    verdicts = []
    with tempfile.TemporaryDirectory() as folder:
        for name, check in _checks(StandIn(Path(folder))):
            verdicts.append(verdict := _run(check))
            write(f"{'ok' if verdict.passed else 'FAILED':<8}{name:<40}{verdict.detail}")
    failed = sum(not verdict.passed for verdict in verdicts)
    write(f"\n{failed} of {len(verdicts)} checks failed." if failed else f"\nAll {len(verdicts)} checks passed.")
    return not failed


def _machine() -> Iterator[tuple[str, str]]:
    packages = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers", "accelerate"))
    yield "versions", f"clue_ft {__version__}, Python {platform.python_version()}, {packages}"
    yield "system", f"{platform.system()} {platform.machine()}, {psutil.virtual_memory().total / 2**30:.0f} GiB"
    instructions = torch.backends.cpu.get_cpu_capability()
    yield "processor", f"{processor_name() or 'unknown'}, {instructions}, {torch.get_num_threads()} threads"
    yield "CUDA", torch.version.cuda or "not in this build of torch"
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        card = torch.cuda.get_device_properties(index)
        yield f"GPU {index}", f"{card.name}, capability {card.major}.{card.minor}, {card.total_memory / 2**30:.0f} GiB"


def _checks(stand_in: StandIn) -> Iterator[tuple[str, Callable[[], Verdict]]]:
    for precision in filter(has_precision, ("fp32", "bf16", "fp16")):
        setting = f"train.precision={precision}"
        yield f"{precision} training, padding-free", partial(check_training, stand_in, setting)
        yield f"{precision} training, padded", partial(check_training, stand_in, setting, "train.unpad=false")
        yield f"{precision} prediction", partial(check_prediction, stand_in, setting)
        yield f"{precision} resuming", partial(check_resuming, stand_in, setting)
    yield "race with Trainer", partial(race, stand_in)
    if device_type() == "cuda":  # last, since a failed capture may leave the device unusable
        yield "training with CUDA graphs", partial(check_training, stand_in, "train.cuda_graphs=true")
        yield "race with Trainer, with CUDA graphs", partial(race, stand_in, "train.cuda_graphs=true")


def _run(check: Callable[[], Verdict]) -> Verdict:
    """A fast path that falls back warns, and then agrees with the stock model. So a warning fails the check."""
    logger, warnings = logging.getLogger("clue_ft"), BufferingHandler(capacity=1000)
    warnings.setLevel(logging.WARNING)
    shown, logger.handlers = logger.handlers, [warnings]
    try:
        verdict = check()
    except Exception as error:  # what it is there to report
        place = traceback.extract_tb(error.__traceback__)[-1]
        return Verdict(
            False, f"{type(error).__name__} in {Path(place.filename).name}:{place.lineno}: {first_line(error)}"
        )
    finally:
        logger.handlers = shown
    return Verdict(False, warnings.buffer[0].getMessage()) if warnings.buffer else verdict
