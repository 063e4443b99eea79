"""Running one job in as many processes as it asks for, however the command was started."""

import json
import logging
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle

from clue_ft.config.schema import TARGET, Config
from clue_ft.config.serialization import to_yaml
from clue_ft.launch.gpus import claim, free_gpus
from clue_ft.plugins.loading import NO_OBJECTS
from clue_ft.plugins.plugin import Plugins
from clue_ft.training.signals import requeue_signal, stop_signals
from clue_ft.utils.environment import is_main_process, world_size
from clue_ft.utils.errors import Busy, Interrupted, Pruned, UserError, first_line
from clue_ft.utils.files import remove, write_json

if TYPE_CHECKING:
    from clue_ft.training.trainer import Pruner

_GRACE_SECONDS = 5

log = logging.getLogger(__name__)


def _count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def launch(config: Config, pruner: "Pruner | None" = None, apart: bool = False, objects: Plugins = NO_OBJECTS) -> Path:
    """Returns the finished run's folder. `apart` trains in a new process, whose crash this one survives."""
    while True:
        try:
            return _launch(config, pruner, apart, objects)
        except Interrupted as stop:  # by now the run has saved its state
            if (requeue := requeue_signal()) is None or stop.signal_number == signal.SIGINT:
                raise
            if stop.signal_number == requeue:
                signal.raise_signal(requeue)  # now for submitit's handler, which queues the job again and exits
                if not is_main_process():
                    time.sleep(_GRACE_SECONDS)  # Slurm may end all tasks when one fails, before the first has requeued
                raise
            # Slurm sends SIGTERM ahead of a preemption. A job that ended now would never be queued again.
            log.info("Going on after SIGTERM, as submitit's jobs do.")


def _launch(config: Config, pruner: "Pruner | None", apart: bool, objects: Plugins) -> Path:
    asked = config.train.processes
    if "LOCAL_RANK" in os.environ or world_size() > 1:
        if asked not in (None, world_size(), int(os.environ.get("LOCAL_WORLD_SIZE", 0))):
            raise UserError(f"train.processes={asked}, but the launcher started {world_size()}. Leave the key out.")
    else:
        import torch

        gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0  # it also counts cards of no use
        if asked and 0 < gpus < asked:
            raise UserError(f"train.processes={asked}, but this machine has {gpus} GPUs.")
        if gpus > 1 and "SLURM_JOB_ID" not in os.environ:  # under Slurm, all that a job sees was asked for
            with claim(free_gpus(needed=asked or 1), asked or 1) as claimed:
                return supervise(config, asked or 1, pruner, claimed, objects)
        if apart or (asked or gpus) > 1:
            return supervise(config, asked or gpus or 1, pruner, objects=objects)
    from clue_ft.pipeline.run import run

    return run(config, pruner, objects)


def supervise(
    config: Config, count: int, pruner: "Pruner | None" = None, gpus: Sequence[str] = (), objects: Plugins = NO_OBJECTS
) -> Path:
    """Runs the job in `count` new processes, which see only `gpus` if any are named."""
    with tempfile.TemporaryDirectory(prefix="clue_ft-") as name:
        mailbox = Path(name)
        (mailbox / "config.yaml").write_text(to_yaml(config), encoding="utf-8")
        (mailbox / "signals").touch()
        _send_objects(mailbox, objects)
        if pruner:
            (mailbox / "pruning").mkdir()
        workers = [_start_worker(mailbox, rank, count, gpus) for rank in range(count)]

        received = []

        def forward(number: int, _: Any) -> None:
            received.append(number)
            with (mailbox / "signals").open("ab") as file:  # Windows cannot send SIGINT to a process
                file.write(bytes([number]))

        numbers = stop_signals() if threading.current_thread() is threading.main_thread() else []
        previous = {number: signal.signal(number, forward) for number in numbers}
        try:
            while not any(statuses := [worker.poll() for worker in workers]) and None in statuses:
                if pruner:
                    _answer(mailbox / "pruning", pruner)
                time.sleep(0.05)
            deadline = time.monotonic() + _GRACE_SECONDS
            while None in (statuses := [worker.poll() for worker in workers]) and time.monotonic() < deadline:
                time.sleep(0.05)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
            for number, handler in previous.items():
                signal.signal(number, handler)
        reports = [json.loads(file.read_text(encoding="utf-8")) for file in sorted(mailbox.glob("*.json"))]
    if (requeue := requeue_signal()) and requeue in received:  # however the workers ended
        raise Interrupted(requeue)
    return _outcome(reports, statuses)


def _send_objects(mailbox: Path, objects: Plugins) -> None:
    """cloudpickle also takes what a script or a notebook defines. No pickle ever goes into a run's folder."""
    write_json(mailbox / "path", list(map(str, sys.path)))
    for number, (key, plugin) in enumerate(objects.items()):
        try:
            (mailbox / f"{number}.pickle").write_bytes(cloudpickle.dumps(plugin))
        except (TypeError, pickle.PicklingError, RuntimeError) as error:
            raise UserError(
                f"{key} cannot be sent to the other processes: {first_line(error)}. "
                f"Make that part in the method's setup, or put the code in a module and name it in {key}.{TARGET}."
            ) from error


def _answer(folder: Path, pruner: "Pruner") -> None:
    """The other end of `worker._ask`."""
    if (question := folder / "question").is_file():
        fraction, score = json.loads(question.read_text(encoding="utf-8"))
        remove(question)
        write_json(folder / "answer", pruner(fraction, score))


def _start_worker(mailbox: Path, rank: int, count: int, gpus: Sequence[str]) -> subprocess.Popen[bytes]:
    defaults = {"OMP_NUM_THREADS": str(max(1, _count_cores() // count))}
    if sys.platform == "linux":
        defaults["GLOO_SOCKET_IFNAME"] = "lo"
    variables = {"RANK": str(rank), "WORLD_SIZE": str(count)}
    if count > 1:  # with LOCAL_RANK set, Accelerate would look for other processes
        variables |= {"LOCAL_RANK": str(rank), "LOCAL_WORLD_SIZE": str(count), "MASTER_ADDR": "127.0.0.1"}
        variables["CLUE_FT_RENDEZVOUS"] = f"file://{mailbox / 'rendezvous'}"  # a file needs no free port
    if gpus:
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)
    # Its own session keeps a terminal's Ctrl-C from reaching it twice.
    command = [sys.executable, "-m", "clue_ft.launch.worker", str(mailbox), str(os.getpid())]
    return subprocess.Popen(
        command, env=defaults | os.environ | variables, stdin=subprocess.DEVNULL, start_new_session=True
    )


def _outcome(reports: list[dict[str, Any]], statuses: list[int | None]) -> Path:
    """Of all that the workers said, the first cause and not its consequences."""
    said = {kind: value for report in reversed(reports) for kind, value in report.items()}
    if "signal" in said:
        raise Interrupted(said["signal"])
    if "busy" in said:
        raise Busy(said["busy"])
    if "error" in said:
        raise UserError(said["error"])
    if "pruned" in said:
        raise Pruned
    if "folder" in said:
        return Path(said["folder"])
    rank, status = min(((r, s) for r, s in enumerate(statuses) if s), key=lambda item: item[1])
    if -status in stop_signals() and all(other == status for other in statuses):
        raise Interrupted(-status)
    how = f"was killed by {signal.Signals(-status).name}" if status < 0 else "failed with the error above"
    what = f"Process {rank} {how}, so the others were stopped" if len(statuses) > 1 else f"The job's process {how}"
    raise UserError(f"{what}. Run the same command again to resume.")
