"""Progress: a bar on a terminal, and a plain line now and then in a log file."""

import io
import math
import sys
from typing import Any

from tqdm import tqdm

from clue_ft.utils.environment import is_main_process

_SECONDS_BETWEEN_LINES = 30


class _Lines(io.TextIOBase):
    """Takes tqdm's redrawn bar, and logs each state of it as a line."""

    def write(self, text: str) -> int:
        if (line := text.strip()) and "\x1b" not in line:
            print(line, file=sys.stderr)
        return len(text)


def progress_bar(desc: str, **options: Any) -> tqdm:
    """Shown by the main process only. `options` are tqdm's."""
    if not sys.stderr.isatty():
        options |= {
            "file": _Lines(),
            "bar_format": "{desc}: {percentage:.0f}%, {n_fmt} of {total_fmt}, {remaining} left{postfix}",
            "mininterval": _SECONDS_BETWEEN_LINES,
            "maxinterval": math.inf,
            "delay": _SECONDS_BETWEEN_LINES,  # quick work needs no line
        }
    return tqdm(desc=desc, disable=not is_main_process(), dynamic_ncols=sys.stderr.isatty(), **options)
