"""Holding back the signals that ask a run to stop, until the loop can save."""

import logging
import os
import signal
import threading
from contextlib import suppress
from types import FrameType
from typing import Any

from clue_ft.utils.environment import OUT_OF_TIME, is_out_of_time

log = logging.getLogger(__name__)


def requeue_signal() -> int | None:
    """In a job of submitit's, the signal that comes before a time limit or a preemption. None anywhere else."""
    if "SUBMITIT_FOLDER" not in os.environ:
        return None
    return getattr(signal, f"SIG{os.environ.get('SUBMITIT_PREEMPT_SIGNAL', 'USR2')}", None)


def stop_signals() -> list[int]:
    return list(filter(None, (signal.SIGINT, signal.SIGTERM, requeue_signal())))


class StopRequest:
    def __init__(self) -> None:
        self._received = 0
        self._previous: dict[int, Any] = {}

    @property
    def signal_number(self) -> int:
        """0 as long as the run may go on."""
        return self._received or (OUT_OF_TIME if is_out_of_time() else 0)

    def __enter__(self) -> "StopRequest":
        if threading.current_thread() is threading.main_thread():
            self._previous = {number: signal.signal(number, self._note) for number in stop_signals()}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number == self._received == signal.SIGINT:
            raise KeyboardInterrupt
        if self._received != requeue_signal():  # the SIGTERM that follows it must not cancel the requeue
            self._received = number
        if log.isEnabledFor(logging.INFO):
            # Not through sys.stderr, which raises if the signal arrived in the middle of a write to it.
            with suppress(OSError):
                os.write(2, b"\nSaving before stopping. A second Ctrl-C stops at once.\n")
