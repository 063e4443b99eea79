"""Training a run in worker processes, each with a pipe to this one. `worker.py` is the other end."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing.connection import Pipe, wait
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle

from clue_ft.config.schema import TARGET, Config
from clue_ft.launch.gpus import Workers
from clue_ft.plugins.constants import constants_of
from clue_ft.plugins.fingerprint import sources_behind
from clue_ft.plugins.loading import NO_OBJECTS
from clue_ft.plugins.plugin import Plugin, Plugins
from clue_ft.plugins.sections import plugin_settings
from clue_ft.plugins.source_code import sources_kept
from clue_ft.training.signals import requeue_signal, stop_signals
from clue_ft.utils.environment import SHARED_GPU
from clue_ft.utils.errors import Busy, GpuFull, Interrupted, Pruned, UserError, first_line
from clue_ft.utils.values import flatten

if TYPE_CHECKING:
    from clue_ft.training.trainer import Pruner

_GRACE_SECONDS = 5  # for the other workers to end by themselves, once one has failed
_IDLE_SECONDS = 20  # for which a worker waits for another job, which would save it the imports and the data


def supervise(config: Config, where: Workers, pruner: "Pruner | None" = None, objects: Plugins = NO_OBJECTS) -> Path:
    """Train in other processes, and return the run's folder."""
    pickled = {key: _pickled(plugin) for key, plugin in objects.items()}
    constants = constants_to_hand_over(config, objects)
    # A plug-in may leave anything behind in its process, and a process group cannot be made twice.
    can_stay = where.processes == 1 and not any(key.endswith(TARGET) for key in flatten(vars(config)))
    with tempfile.TemporaryDirectory(prefix="clue_ft-") as scratch, ExitStack() as started:
        workers = []
        for rank in range(where.processes):
            environment = _environment(rank, where, Path(scratch))
            workers.append(_IDLE.take(environment, is_wanted=can_stay) or _Worker(environment))
            started.callback(_IDLE.keep_or_end, workers[-1])
        path = list(map(str, sys.path))
        for worker in workers:
            worker.send(("job", (path, sys.argv, config, pickled, constants, pruner is not None, can_stay)))
        with _forwarding_signals(workers) as received:
            _serve(workers, pruner)
    if (requeue := requeue_signal()) and requeue in received:  # however the workers ended
        raise Interrupted(requeue)
    if received and workers[0].is_idle:  # the signal came as the job ended, and is meant for the command too
        raise Interrupted(received[0])
    return _outcome(workers)


class _Idle(threading.local):
    """The worker that has just finished a job for this thread, and waits a while for the next."""

    _waiting: "tuple[_Worker, threading.Timer] | None" = None

    def keep_or_end(self, worker: "_Worker") -> None:
        if not worker.is_idle:
            worker.end()
            return
        timer = threading.Timer(_IDLE_SECONDS, worker.end)
        timer.daemon = True
        timer.start()
        self._waiting = worker, timer

    def take(self, environment: dict[str, str], is_wanted: bool) -> "_Worker | None":
        """The worker, if it was started as a new one would be. Otherwise it ends, and so frees its GPU."""
        if self._waiting is None:
            return None
        (worker, timer), self._waiting = self._waiting, None
        timer.cancel()
        timer.join()
        if not (is_wanted and worker.is_alive() and worker.started_with == (environment, Path.cwd())):
            worker.end()
            return None
        worker.outcome, worker.status, worker.is_idle = None, None, False
        return worker


_IDLE = _Idle()


class _Worker:
    def __init__(self, environment: dict[str, str]) -> None:
        self.outcome: Path | BaseException | None = None  # as it has reported it
        self.status: int | None = None  # stays None if we had to kill it
        self.is_idle = False  # whether it is ready for another job
        self.started_with = environment, Path.cwd()
        self.connection, its_end = Pipe()
        with its_end:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "clue_ft.launch.worker", str(its_end.fileno())],
                env=environment,
                stdin=subprocess.DEVNULL,
                start_new_session=True,  # or a terminal's Ctrl-C would reach it twice
                **_inheriting(its_end.fileno()),
            )

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def send(self, message: tuple[Any, ...]) -> None:
        with suppress(OSError):  # it has died, as `receive` will find
            self.connection.send(message)

    def receive(self, pruner: "Pruner | None") -> None:
        try:
            kind, value = self.connection.recv()
        except (EOFError, OSError):  # the pipe closes when the process ends
            self.status = self._process.wait()
            return
        if kind == "score" and pruner:
            self.send(("prune", pruner(*value)))
        elif kind == "idle":
            self.status, self.is_idle = 0, True
        else:
            self.outcome = value

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        self.connection.close()


def _inheriting(handle: int) -> dict[str, Any]:
    """Popen's options for a child that inherits this handle. multiprocessing's own would run a user's script again."""
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, True)
        return {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})}
    return {"pass_fds": [handle]}


def _environment(rank: int, where: Workers, scratch: Path) -> dict[str, str]:
    count = where.processes
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    defaults = {"OMP_NUM_THREADS": str(max(1, cores // count))}
    if sys.platform == "linux":
        defaults["GLOO_SOCKET_IFNAME"] = "lo"
    variables = {"RANK": str(rank), "WORLD_SIZE": str(count)}
    if count > 1:  # with LOCAL_RANK set, Accelerate would look for other processes
        variables |= {"LOCAL_RANK": str(rank), "LOCAL_WORLD_SIZE": str(count), "MASTER_ADDR": "127.0.0.1"}
        variables["CLUE_FT_RENDEZVOUS"] = f"file://{scratch / 'rendezvous'}"  # a file needs no free port
    if where.gpus:
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(where.gpus)
    if where.share_gpus:
        variables[SHARED_GPU] = "1"
    return defaults | os.environ | variables


def _pickled(plugin: Plugin) -> bytes:
    """cloudpickle also takes what a script or a notebook defines.

    It drops the qualified name of a class, by which the config knows a plug-in, so that name is sent beside it.
    """
    code = plugin.target.func if isinstance(plugin.target, partial) else plugin.target
    owner = code if hasattr(code, "__qualname__") else type(code)
    cure = f"Make that part in the method's setup, or put the code in a module and name it in {plugin.key}.{TARGET}."
    return _dumps((plugin, owner, owner.__qualname__), plugin.key, cure)


def constants_to_hand_over(config: Config, objects: Plugins) -> dict[str, dict[str, bytes]]:
    """The constants that this program has changed in the plug-ins' modules, which a worker imports from their files.

    If there are any, every such module that is imported here has an entry, since it took its values before the change.
    """
    constants: dict[str, dict[str, bytes]] = {}
    for key, section in plugin_settings(config).items():
        path = None if key in objects else section[TARGET]
        sources = sources_kept(path) if path else sources_behind(objects[key].target)
        constants = {module: {} for module in sources if module in sys.modules} | constants
        for constant in constants_of(sources, path):
            if constant.is_changed:
                module, name = constant.place
                value = _dumps(constant.value, str(constant.place), f"Set it in the file of {module}.")
                constants.setdefault(module, {})[name] = value
    return constants if any(constants.values()) else {}


def _dumps(value: Any, name: str, cure: str) -> bytes:
    try:
        return cloudpickle.dumps(value)
    except (TypeError, pickle.PicklingError, RuntimeError) as error:
        raise UserError(f"{name} cannot be sent to the other processes: {first_line(error)}. {cure}") from error


@contextmanager
def _forwarding_signals(workers: list[_Worker]) -> Iterator[list[int]]:
    """Yields the signals received. They travel as messages, since Windows cannot send SIGINT to a process."""
    received = []

    def forward(number: int, _: Any) -> None:
        received.append(number)
        for worker in workers:
            worker.send(("signal", number))

    numbers = stop_signals() if threading.current_thread() is threading.main_thread() else []
    previous = {number: signal.signal(number, forward) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _serve(workers: list[_Worker], pruner: "Pruner | None") -> None:
    """Take the workers' messages until all have ended, or until one has failed and the others' time is up."""
    deadline = None
    while running := [worker for worker in workers if worker.status is None]:
        if deadline is None and any(worker.status for worker in workers):
            deadline = time.monotonic() + _GRACE_SECONDS
        timeout = None if deadline is None else max(0, deadline - time.monotonic())
        try:
            ready = wait([worker.connection for worker in running], timeout)
        except InterruptedError:  # by Ctrl-C, on Windows
            continue
        if not ready:
            return
        for worker in running:
            if worker.connection in ready:
                worker.receive(pruner)


def _outcome(workers: list[_Worker]) -> Path:
    """Return the run's folder, or raise the first cause of its failure and not a consequence."""
    outcomes = [worker.outcome for worker in workers]
    for kind in (Interrupted, Busy, GpuFull, UserError, Pruned, Path):
        match next((outcome for outcome in outcomes if isinstance(outcome, kind)), None):
            case Path() as folder:
                return folder
            case BaseException() as error:
                raise error
    # The lowest status is the cause: a signal is negative, a crash is 1, and losing another process is 2.
    status, rank = min((worker.status or 0, rank) for rank, worker in enumerate(workers) if worker.status is not None)
    if -status in stop_signals() and all(worker.status == status for worker in workers):
        raise Interrupted(-status)
    how = f"was killed by {signal.Signals(-status).name}" if status < 0 else "failed with the error above"
    what = f"Process {rank} {how}, so the others were stopped" if len(workers) > 1 else f"The job's process {how}"
    raise UserError(f"{what}. Run the same command again to resume.")
