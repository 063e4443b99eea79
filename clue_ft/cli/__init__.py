"""The command line. Each command is a module with `configure(parser)` and `main(arguments)`, imported on demand."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence

from clue_ft.utils.console import set_up_console
from clue_ft.utils.environment import is_main_process
from clue_ft.utils.errors import Interrupted, UserError, unknown
from clue_ft.utils.files import reporting_disk_faults

COMMANDS = {
    "preview": "show how a file of your own would be read",
    "predict": "predict with a finished run",
    "export": "write a model that works without clue_ft",
    "score": "score a prediction file against dev",
    "submit": "pack runs into a checked zip",
    "check": "list all that is wrong with a zip",
    "report": "compare runs, as a table or a page",
    "analyze": "error analysis: classes, calibration, slices, shortcuts, suspect labels",
    "tune": "search for the best score in a given time, or a number of trials",
    "checkpoints": "score a folder of pretraining checkpoints, and plot score against step",
    "plan": "list a training command's jobs with their tokens, disk and time",
    "status": "show which runs are finished, running, stopped or failed",
    "clean": "free the disk of weights and checkpoints",
    "data": "fetch, verify and audit data",
    "doctor": "check this machine's devices and speed",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    set_up_console(quiet=not is_main_process())
    try:
        with reporting_disk_faults():
            status = _dispatch(words)
            sys.stdout.flush()
        return status
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as in `clue-ft status runs | head`, whose reader has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
        return 1
    except (Interrupted, KeyboardInterrupt) as stop:
        print("Stopped. The same command goes on from the last saved state.", file=sys.stderr)
        return 128 + (stop.signal_number if isinstance(stop, Interrupted) else signal.SIGINT)


def _dispatch(words: list[str]) -> int:
    name = words.pop(0) if words and "=" not in words[0] and words[0][:1] not in "-~" else None
    if name is not None and name not in COMMANDS:
        raise UserError(f"{unknown('command', name, COMMANDS)} To train, give no command: `clue-ft task=cmrc`.")
    command = importlib.import_module(f"{__name__}.{name or 'train'}")
    parser = argparse.ArgumentParser(
        prog=f"clue-ft {name}" if name else "clue-ft",
        description=command.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    command.configure(parser)
    return command.main(parser.parse_intermixed_args(words))
