"""List a training command's jobs, which are finished, and their tokens, disk and time. It writes no run.

clue-ft plan task=afqmc,tnews seed=1,2,3
clue-ft plan experiment=clue11-seeds
clue-ft plan checkpoints pretraining task=tnews
clue-ft plan tune experiment=clue11 tune.budget=8h
"""

import argparse
from collections import Counter

from tabulate import tabulate

from clue_ft.cli.options import add_config_dir, path
from clue_ft.config.overrides import as_overrides
from clue_ft.reports.formats import visible
from clue_ft.utils.errors import UserError
from clue_ft.utils.garbage import pausing_gc
from clue_ft.utils.values import show_bytes, show_duration

with pausing_gc():  # torch and transformers
    from clue_ft.sweeps.plan import PlannedRun, plan
    from clue_ft.training.precision import device_type


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="the command's overrides")
    parser.add_argument("-m", "--multirun", action="store_true", help="changes nothing, as in the command itself")
    parser.add_argument("--plot", "--output", help=argparse.SUPPRESS)  # of `checkpoints`
    parser.add_argument("--same-pretraining", action="store_true", help=argparse.SUPPRESS)
    add_config_dir(parser)


@pausing_gc()
def main(arguments: argparse.Namespace) -> int:
    runs = _planned(arguments)
    if not runs:
        print("The search has nothing left to train. A larger tune.budget would go on with it.")
        return 0
    invalid = dict.fromkeys(run.cause for run in runs if run.state == "invalid")
    if not all(run.state == "invalid" for run in runs):
        headers = ("job", "state", "tokens", "disk", "time left", "run")
        sides = ("left", "left", "right", "right", "right")
        print(tabulate(map(_row, runs), headers, disable_numparse=True, colalign=sides))
        print(f"\n{_totals(runs)}")
    if invalid:
        raise UserError("\n".join(invalid))
    return 0


def _planned(arguments: argparse.Namespace) -> list[PlannedRun]:
    match arguments.overrides:
        case ["tune", *overrides]:
            from clue_ft.sweeps.tune import plan_search

            return plan_search(overrides, arguments.config_dir)
        case ["checkpoints", folder, *overrides]:
            from clue_ft.sweeps.over_checkpoints import find_checkpoints, over_checkpoints

            return plan(over_checkpoints(find_checkpoints(path(folder)), as_overrides(overrides, arguments.config_dir)))
    return plan(as_overrides(arguments.overrides, arguments.config_dir))


def _row(run: PlannedRun) -> list[str]:
    figures = ["", "", ""]
    if run.cost:
        figures = [f"{run.cost.tokens:,}", show_bytes(run.cost.disk), show_duration(run.seconds_left)]
    return [visible(run.name), run.state, *figures, run.folder.path.name if run.folder else ""]


def _totals(runs: list[PlannedRun]) -> str:
    states = ", ".join(f"{count:,} {state}" for state, count in Counter(run.state for run in runs).items())
    lines = [f"{len(runs):,} {'job' if len(runs) == 1 else 'jobs'}: {states}."]
    if costs := [run.cost for run in runs if run.cost]:
        tokens = sum(run.cost.tokens * run.left for run in runs if run.cost)
        device = "CPU" if device_type() == "cpu" else "GPU"
        lines.append(
            f"To do: {tokens:,.0f} tokens to train on, {show_bytes(sum(cost.disk for cost in costs))} of weights, "
            f"and {show_bytes(max(cost.scratch for cost in costs))} of checkpoints while a job runs.\n"
            f"About {show_duration(sum(run.seconds_left for run in runs))}, one job after another on this "
            f"machine's {device}, judging by a few timed updates."
        )
    if any(run.left and not run.cost for run in runs):
        lines.append("Jobs with train.shard have no estimate, since one process may not hold their model.")
    return "\n".join(lines)
