"""What a search has tried and how long it has run, on disk, so that the same command goes on after any stop."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from clue_ft.utils.errors import Busy, UserError, first_line
from clue_ft.utils.files import reporting_write_errors, write_json

DEFAULT = "the default recipe"
SEED = "another seed"
TRIAL = "a trial of rates"

_TICK_SECONDS = 2


@dataclass
class Attempt:
    task: str
    move: str  # one of the names above, an idea's, or an encoder's override
    recipe: list[str]  # its overrides. A trial's own values are added when it ends.
    seed: int
    estimate: float  # seconds
    state: Literal["planned", "finished", "pruned", "failed"] = "planned"
    run: str | None = None  # its folder's name
    seconds: float = 0.0
    cause: str = ""  # of its failure


class Ledger:
    def __init__(self, file: Path, started: float) -> None:
        """`started` is when this command began, by `time.monotonic`."""
        self.file = file
        self._started = started
        self._writing = threading.Lock()
        try:
            saved = json.loads(file.read_text(encoding="utf-8"))
            self._earlier_seconds = float(saved["seconds"])
            self.attempts = [Attempt(**attempt) for attempt in saved["attempts"]]
        except (FileNotFoundError, NotADirectoryError):
            self.forget()
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise UserError(
                f"{file} is damaged ({first_line(error)}). Delete it to begin the search again; no run is lost."
            ) from error

    @property
    def seconds(self) -> float:
        """Of all the commands that have worked on this search."""
        return self._earlier_seconds + time.monotonic() - self._started

    def forget(self) -> None:
        self._earlier_seconds, self.attempts = 0.0, []

    def save(self) -> None:
        with self._writing:
            write_json(self.file, {"seconds": self.seconds, "attempts": list(map(asdict, list(self.attempts)))})

    @contextmanager
    def counting_time(self) -> Iterator[None]:
        """Save now, at the end, and every few seconds between, since a killed command's time is spent too."""
        has_ended = threading.Event()

        def tick() -> None:
            while not has_ended.wait(_TICK_SECONDS):
                with suppress(UserError):
                    self.save()

        self.save()
        clock = threading.Thread(target=tick, daemon=True)
        clock.start()
        try:
            yield
        finally:
            has_ended.set()
            clock.join()
            self.save()


@contextmanager
def locked(ledger_file: Path) -> Iterator[None]:
    lock = FileLock(ledger_file.with_suffix(".lock"), timeout=0)
    try:
        with reporting_write_errors(ledger_file), suppress(Timeout):
            lock.acquire()
        if not lock.is_locked:
            raise Busy("Another command is running this search. For more workers, add hydra/launcher=joblib to it.")
        yield
    finally:
        lock.release()
