"""Fine-tune a Chinese encoder on CLUE tasks, score dev and predict test.

clue-ft task=cmrc model=roberta-wwm train.lr=2e-5
clue-ft -m task=afqmc,tnews seed=1,2,3
clue-ft experiment=clue11
"""

import argparse
import textwrap

from clue_ft.cli import COMMANDS
from clue_ft.cli.options import add_config_dir
from clue_ft.config import catalog
from clue_ft.utils.environment import adopt_launcher
from clue_ft.utils.version import __version__


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="settings; --cfg lists them all")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over comma-separated values")
    parser.add_argument("-c", "--cfg", nargs="?", const="job", choices=["job"], help="print the config and stop")
    add_config_dir(parser)
    parser.add_argument("--version", action="version", version=f"clue_ft {__version__}")
    commands = "".join(f"\n  {name:<13}{purpose}" for name, purpose in COMMANDS.items())
    groups = (
        textwrap.fill(
            f"{group}: {' '.join(catalog.options(group))}", 100, subsequent_indent="  ", break_on_hyphens=False
        )
        for group in ("task", "model", "head", "experiment")
    )
    parser.epilog = f"other commands, each with its own --help:{commands}\n\n" + "\n".join(groups)


def main(arguments: argparse.Namespace) -> int:
    from clue_ft.config.overrides import as_overrides, hydra_session
    from clue_ft.launch.command import run_single, show_config, single_config

    overrides = as_overrides(arguments.overrides, arguments.config_dir)
    if arguments.cfg:
        print(show_config(overrides), end="")
        return 0
    adopt_launcher()
    with hydra_session():
        config = None if arguments.multirun else single_config(overrides)
        if config:
            run_single(config, overrides)
        else:
            from clue_ft.sweeps.sweep import run_sweep

            run_sweep(overrides)
    return 0
