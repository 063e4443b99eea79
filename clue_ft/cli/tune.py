"""Search for the best result within a time budget, or for one task's settings with Optuna. The same command resumes.

clue-ft tune experiment=clue11 model=macbert-base tune.budget=8h
clue-ft tune task=custom data.train_file=reviews.csv model=rbt3,roberta-wwm tune.budget=20m
clue-ft tune task=wsc model=bert-base tune.trials=20
clue-ft tune task=csl train.batch_size=32 'train.epochs=range(2,6)'
"""

import argparse
import time

from clue_ft.cli.options import add_config_dir


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="a value pins a key, and a range searches it")
    add_config_dir(parser)


def main(arguments: argparse.Namespace) -> int:
    started = time.monotonic()  # the imports are a part of the budget
    from clue_ft.sweeps.tune import tune

    print(tune(arguments.overrides, arguments.config_dir, started))
    return 0
