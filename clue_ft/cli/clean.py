"""Free the disk of runs' weights and checkpoints. It lists what it would remove, and asks first.

Scores, predictions and logs always stay. So do a running job, weights that another run needs, files that you added,
and whatever a link leads out to.
"""

import argparse
import sys
from collections.abc import Sequence

from tabulate import tabulate

from clue_ft.cli.options import add_runs
from clue_ft.reports.formats import visible
from clue_ft.results.cleanup import KINDS, Removal, Spared, carry_out, plan_cleaning
from clue_ft.utils.errors import UserError
from clue_ft.utils.values import show_bytes


def configure(parser: argparse.ArgumentParser) -> None:
    add_runs(parser)
    parser.add_argument(
        "--keep", type=int, default=0, metavar="N", help="spare the N best runs of each task and dev set (0)"
    )
    parser.add_argument("--only", choices=KINDS, help="remove just these")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")


def main(arguments: argparse.Namespace) -> int:
    if arguments.keep < 0:
        raise UserError("--keep takes a number of runs, from 0.")
    kinds = [arguments.only] if arguments.only else list(KINDS)
    removals, spared = plan_cleaning(arguments.runs, kinds, arguments.keep)
    _tell_spared(spared)
    if not removals:
        print("There is nothing to remove.")
        return 0
    rows = [(visible(str(removal.part)), show_bytes(removal.size), _loss(removal)) for removal in removals]
    print(tabulate(rows, ("to remove", "size", "afterwards"), disable_numparse=True))
    if not arguments.yes:
        print(f"\nRemove {_total(removals)}? [y/N] ", end="", flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            print("Nothing was removed. In a script, add --yes.")
            return 0
    done, spared = carry_out(removals, arguments.runs)
    _tell_spared(spared)
    print(f"Removed {_total(done)}.")
    return int(bool(spared))


def _loss(removal: Removal) -> str:
    folder = removal.folder
    if removal.part == folder.model:
        return "cannot predict again" if folder.finished else "loses its best weights"
    return "starts anew" if removal.part == folder.checkpoints and not folder.finished else ""


def _total(removals: Sequence[Removal]) -> str:
    size = show_bytes(sum(removal.size for removal in removals))
    return f"{size} in {len(removals):,} {'folder' if len(removals) == 1 else 'folders'}"


def _tell_spared(spared: Spared) -> None:
    for folder, reason in spared.items():
        print(visible(f"Keeping {folder.path}: {reason.removesuffix('.')}."))
