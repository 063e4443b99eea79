"""What has become of each run and job: finished, running, stopped, failed or pruned."""

import json
import os
import re
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from clue_ft.results.finished import FinishedRun, show_share
from clue_ft.results.folder import RunFolder, find_folders
from clue_ft.utils.environment import OUT_OF_TIME
from clue_ft.utils.errors import Interrupted, Pruned, UserError, cause_of
from clue_ft.utils.files import digest, remove, write_json

STATES = ("finished", "pruned", "running", "stopped", "failed", "damaged")
_FAILED_JOBS = Path(".sweep", "failed")


class Status(NamedTuple):
    name: str  # the run's folder, or the words of a job that failed before it had one
    state: str
    step: int | None = None
    total: int | None = None
    score: float | None = None
    seconds_left: float | None = None
    cause: str = ""


class StatusFile:
    """An unfinished run's own account: how far it has to go, and how it last ended. Failing to write it is harmless."""

    def __init__(self, folder: RunFolder, active: bool) -> None:
        self._folder, self._active = folder, active
        self._values: dict[str, Any] = {}

    def __enter__(self) -> None:
        self._write()

    def start(self, total: int) -> None:
        self._write(total=total, first_step=saved_step(self._folder), started=time.time())

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            if self._active:
                remove(self._folder.status_file)
        elif isinstance(error, Pruned):
            self._write(state="pruned")
        elif isinstance(error, Exception):
            self._write(state="failed", cause=cause_of(error))
        else:
            number = error.signal_number if isinstance(error, Interrupted) else signal.SIGINT
            cause = "at the end of tune.budget" if number == OUT_OF_TIME else f"by {signal.Signals(number).name}"
            self._write(state="stopped", cause=cause)

    def _write(self, **values: Any) -> None:
        self._values |= values
        if self._active:
            with suppress(UserError):
                write_json(self._folder.status_file, self._values)


def record_job(output_dir: Path, words: Sequence[str], cause: str | None) -> None:
    """A sweep's job may fail before it has a run folder. Without a cause, an earlier failure is forgotten."""
    folder = output_dir / _FAILED_JOBS
    with suppress(UserError, OSError):
        if cause is not None:
            write_json(folder / f"{digest(sorted(words))}.json", {"job": list(words), "cause": cause})
            return
        for file in folder.glob("*.json"):
            if set(_read(file).get("job", ())) <= set(words):  # the cure is often one more word
                remove(file)


def read_statuses(roots: Sequence[Path]) -> list[Status]:
    folders = find_folders(roots)
    statuses = [status_of(folder) for folder in folders]
    told = {status.cause for status in statuses}
    output_dirs = {root.resolve() for root in roots} | {f.path.parent.resolve() for f in folders if f.path not in roots}
    return statuses + [status for status in _failed_jobs(output_dirs) if status.cause not in told]


def status_of(folder: RunFolder) -> Status:
    name = str(folder.path)
    # In this order, since a run that ends meanwhile writes its result before it lets go of its lock.
    is_locked = not folder.finished and folder.is_locked()
    if folder.finished:
        try:
            run = FinishedRun(folder)
            _ = run.config
        except UserError as error:
            return Status(name, "damaged", cause=str(error))
        return Status(
            name,
            "finished",
            run.result.steps,
            score=run.score,
            cause=f"{show_share(run.leak)} of dev was trained on" if run.leak else "",
        )
    account, step = _account(folder), _logged_step(folder)
    total = account.get("total")
    if not is_locked:
        killed = "killed, or its machine went down" if folder.status_file.is_file() else ""
        cause = account.get("cause", "" if "state" in account else killed)
        return Status(name, account.get("state", "stopped"), step, total, cause=cause)
    if total is None or step <= account["first_step"]:
        return Status(name, "running", step, total)
    pace = 0.0
    with suppress(OSError):
        pace = (folder.metrics_file.stat().st_mtime - account["started"]) / (step - account["first_step"])
    return Status(name, "running", step, total, seconds_left=pace * (total - step) if pace > 0 else None)


def saved_step(folder: RunFolder) -> int:
    """The update after which an unfinished run would resume."""
    steps = (file.stem.removeprefix("step-") for file in folder.checkpoints.glob("step-*.safetensors"))
    return max(map(int, filter(str.isdecimal, steps)), default=0)


def _logged_step(folder: RunFolder) -> int:
    steps = []
    with suppress(OSError), folder.metrics_file.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 4096))
        steps = re.findall(rb'\{"step": (\d+),', file.read())
    return max([saved_step(folder), *map(int, steps)])


def _account(folder: RunFolder) -> dict[str, Any]:
    """What `StatusFile` wrote. A file that holds anything else tells nothing."""
    account = _read(folder.status_file)
    has_progress = all(isinstance(account.get(key), int | float) for key in ("total", "first_step", "started"))
    has_ending = account.get("state", "stopped") in STATES and isinstance(account.get("cause", ""), str)
    return account if has_ending and (has_progress or "total" not in account) else {}


def _failed_jobs(output_dirs: set[Path]) -> Iterator[Status]:
    for file in sorted(file for folder in output_dirs for file in (folder / _FAILED_JOBS).glob("*.json")):
        if (record := _read(file)).keys() >= {"job", "cause"}:
            yield Status(" ".join(record["job"]), "failed", cause=record["cause"])


def _read(file: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(file.read_text(encoding="utf-8")))
    return {}
