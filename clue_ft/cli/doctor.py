"""Check this machine: each precision and fast path against the stock model, resuming, and speed beside Trainer.

It needs no data, model or network, and takes a few minutes at most. Paste its output into a bug report.
"""

import argparse
from functools import partial


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no options. CUDA_VISIBLE_DEVICES chooses the device."""


def main(arguments: argparse.Namespace) -> int:
    from clue_ft.doctor.report import examine

    return 0 if examine(partial(print, flush=True)) else 1
