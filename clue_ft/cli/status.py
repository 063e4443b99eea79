"""Show which runs are finished, running, stopped or failed, with their progress and the cause of a failure."""

import argparse
from collections import Counter

from tabulate import tabulate

from clue_ft.cli.options import add_runs
from clue_ft.reports.formats import visible
from clue_ft.results.status import STATES, Status, read_statuses
from clue_ft.utils.errors import UserError, some
from clue_ft.utils.values import show_duration


def configure(parser: argparse.ArgumentParser) -> None:
    add_runs(parser)


def main(arguments: argparse.Namespace) -> int:
    statuses = sorted(read_statuses(arguments.runs), key=lambda status: STATES.index(status.state))
    if not statuses:
        raise UserError(f"There is no run in {some(arguments.runs)}.")
    rows = [(status.state, visible(status.name), _progress(status), _remark(status)) for status in statuses]
    print(tabulate(rows, ("state", "run", "updates", ""), disable_numparse=True))
    counts = Counter(status.state for status in statuses)
    can_resume = counts["stopped"] or counts["failed"]
    resume = " The same command resumes a run from its last checkpoint." if can_resume else ""
    print(f"\n{', '.join(f'{count:,} {state}' for state, count in counts.items())}.{resume}")
    return 0


def _progress(status: Status) -> str:
    if status.step is None:
        return ""
    return f"{status.step:,}" + (f" of {status.total:,} ({status.step / status.total:.0%})" if status.total else "")


def _remark(status: Status) -> str:
    if status.score is not None:
        return f"dev {status.score:.2f}" + (f", but {status.cause}" if status.cause else "")
    if status.seconds_left is not None:
        return f"about {show_duration(status.seconds_left)} of training left"
    return visible(status.cause)
