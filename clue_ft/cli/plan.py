"""List a training command's jobs, which are finished, and their tokens, disk and time. It trains nothing.

clue-ft plan task=afqmc,tnews seed=1,2,3
clue-ft plan experiment=clue11-seeds
clue-ft plan checkpoints pretraining task=tnews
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
    from clue_ft.sweeps.plan import Job, measured_slowness, plan
    from clue_ft.training.precision import device_type


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="the words of the command")
    parser.add_argument("-m", "--multirun", action="store_true", help="changes nothing, as in the command itself")
    parser.add_argument("--plot", "--output", help=argparse.SUPPRESS)  # of `checkpoints`
    parser.add_argument("--same-pretraining", action="store_true", help=argparse.SUPPRESS)
    add_config_dir(parser)


@pausing_gc()
def main(arguments: argparse.Namespace) -> int:
    jobs = plan(_overrides(arguments))
    invalid = dict.fromkeys(job.cause for job in jobs if job.state == "invalid")
    if not all(job.state == "invalid" for job in jobs):
        slowness, witnesses = measured_slowness(jobs)
        headers, sides = ("job", "state", "tokens", "disk", "time left", "run"), ("left", "left", *["right"] * 3)
        print(tabulate([_row(job, slowness) for job in jobs], headers, disable_numparse=True, colalign=sides))
        print(f"\n{_totals(jobs, slowness, witnesses)}")
    if invalid:
        raise UserError("\n".join(invalid))
    return 0


def _overrides(arguments: argparse.Namespace) -> list[str]:
    match arguments.overrides:
        case ["tune", *_]:
            raise UserError("tune draws its trials as it goes. Plan one trial, and multiply by tune.trials.")
        case ["checkpoints", folder, *words]:
            from clue_ft.sweeps.over_checkpoints import find_checkpoints, over_checkpoints

            return over_checkpoints(find_checkpoints(path(folder)), as_overrides(words, arguments.config_dir))
    return as_overrides(arguments.overrides, arguments.config_dir)


def _row(job: Job, slowness: float) -> list[str]:
    figures = ["", "", ""]
    if job.cost:
        figures = [
            f"{job.cost.tokens:,}",
            show_bytes(job.cost.disk),
            show_duration(job.seconds(slowness)) * bool(job.left),
        ]
    return [visible(job.name), job.state, *figures, job.folder.path.name if job.folder else ""]


def _totals(jobs: list[Job], slowness: float, witnesses: int) -> str:
    states = ", ".join(f"{count:,} {state}" for state, count in Counter(job.state for job in jobs).items())
    text = f"{len(jobs):,} job{'s' * (len(jobs) > 1)}: {states}."
    if not (to_do := [(job.cost, job.left) for job in jobs if job.cost and job.left]):
        return text
    basis = f"{witnesses:,} finished job{'s' * (witnesses > 1)}" if witnesses else "a brief timing"
    return (
        f"{text}\nTo do: {sum(cost.tokens * left for cost, left in to_do):,.0f} tokens to train on, "
        f"{show_bytes(sum(cost.disk for cost, _ in to_do))} of weights, "
        f"and {show_bytes(max(cost.scratch for cost, _ in to_do))} of checkpoints while a job runs.\n"
        f"About {show_duration(sum(job.seconds(slowness) for job in jobs))}, one job after another on this "
        f"machine's {'CPU' if device_type() == 'cpu' else 'GPU'}, judging by {basis}."
    )
