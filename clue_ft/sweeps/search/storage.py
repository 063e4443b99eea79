"""An Optuna study in a database, which several workers share and any of them may be killed on."""

import socket
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import optuna
from filelock import FileLock, Timeout
from optuna.storages import RDBStorage, RetryHeartbeatStaleTrialCallback
from optuna.trial import TrialState
from sqlalchemy import URL
from sqlalchemy.exc import SQLAlchemyError

from clue_ft.utils.errors import UserError, disk_fault, first_line
from clue_ft.utils.files import cannot_write, digest

_HEARTBEAT_SECONDS = 60
_GRACE_SECONDS = 300
_LOCK_ATTRIBUTE = "lock"


@contextmanager
def open_study(name: str, url: str | None, output_dir: Path, prune: bool) -> Iterator[optuna.Study]:
    """A trial on another machine is given out again when its heartbeat has stopped for five minutes."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    file = output_dir.absolute() / "tune.db"
    # A message must not repeat a URL, which may hold a password.
    place = "the database of tune.storage" if url else str(file)
    # Steps are tenths of a trial. In the first two, a score says more about the warm-up than about the end.
    pruner = optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=2) if prune else optuna.pruners.NopPruner()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        try:
            with FileLock(output_dir / ".tune" / "open.lock"):  # workers that start together would race to make tables
                storage = RDBStorage(
                    url or URL.create("sqlite", database=str(file)).render_as_string(),
                    heartbeat_interval=_HEARTBEAT_SECONDS,
                    grace_period=_GRACE_SECONDS,
                    heartbeat_stale_trial_callback=RetryHeartbeatStaleTrialCallback(max_retry=3),
                )
                study = optuna.create_study(
                    study_name=name, storage=storage, pruner=pruner, direction="maximize", load_if_exists=True
                )
                _requeue_orphans(study)
            optuna.storages.fail_stale_trials(study)
        except OSError as error:
            raise cannot_write(output_dir, error) from error
        except (SQLAlchemyError, optuna.exceptions.OptunaError, ImportError, ValueError) as error:
            if not url and (fault := disk_fault(error)):
                raise cannot_write(file, fault) from error
            raise UserError(
                f"Cannot open {place}: {first_line(error.__cause__ or error)}\n"
                "tune.storage takes a URL such as postgresql://user@host/name, whose driver must be installed."
            ) from error
        try:
            yield study
        except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
            raise UserError(f"Lost {place}: {first_line(error)}\nRun the same command again to resume.") from error


@contextmanager
def running(trial: optuna.Trial, output_dir: Path) -> Iterator[None]:
    """Holds a lock for as long as the trial lives, so that on this machine its death is known without waiting."""
    file = output_dir.absolute() / ".tune" / f"{digest(trial.study.study_name)}-{trial.number}.lock"
    with FileLock(file):
        trial.set_user_attr(_LOCK_ATTRIBUTE, [socket.gethostname(), str(file)])
        yield


def _requeue_orphans(study: optuna.Study) -> None:
    """The same values name the same run folder, so the trial goes on from its checkpoint."""
    for trial in study.get_trials(states=[TrialState.RUNNING]):
        host, file = trial.user_attrs.get(_LOCK_ATTRIBUTE, (None, None))
        if host == socket.gethostname():
            # Either error means that the trial's worker is alive.
            with suppress(Timeout, optuna.exceptions.UpdateFinishedTrialError, ValueError), FileLock(file, timeout=0):
                study.tell(trial.number, state=TrialState.FAIL)
                study.enqueue_trial(trial.params)
