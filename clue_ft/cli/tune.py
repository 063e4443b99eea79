"""Search one task's settings with Optuna, pruning poor trials. The same command resumes, or joins as another worker.

clue-ft tune task=wsc model=bert-base tune.trials=20
clue-ft tune task=csl train.batch_size=32 'train.epochs=range(2,6)'
"""

import argparse

from clue_ft.cli.options import add_config_dir


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="a value pins a key, and a range searches it")
    add_config_dir(parser)


def main(arguments: argparse.Namespace) -> int:
    from clue_ft.sweeps.tune import tune

    print(tune(arguments.overrides, arguments.config_dir))
    return 0
