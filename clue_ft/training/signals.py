"""Holding back the signals that ask a run to stop, until the loop can save."""

import logging
import os
import signal
import threading
from contextlib import suppress
from types import FrameType
from typing import Any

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
        self.signal_number = 0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "StopRequest":
        if threading.current_thread() is threading.main_thread():
            self._previous = {number: signal.signal(number, self._note) for number in stop_signals()}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number == self.signal_number == signal.SIGINT:
            raise KeyboardInterrupt
        if self.signal_number != requeue_signal():  # the SIGTERM that follows it must not cancel the requeue
            self.signal_number = number
        if log.isEnabledFor(logging.INFO):
            # Not through sys.stderr, which raises if the signal arrived in the middle of a write to it.
            with suppress(OSError):
                os.write(2, b"\nSaving before stopping. A second Ctrl-C stops at once.\n")
