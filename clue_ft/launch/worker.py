"""One of the processes that `processes.supervise` starts. Runs come through a pipe, and their outcomes go back."""

import os
import pickle
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from clue_ft.config.schema import Config
from clue_ft.launch.series import free_last_job, series_of_jobs
from clue_ft.plugins.constants import receive
from clue_ft.plugins.module_globals import Global
from clue_ft.plugins.plugin import Plugin
from clue_ft.plugins.source_code import import_fresh, read_sources
from clue_ft.utils.console import set_up_console
from clue_ft.utils.environment import is_main_process, shares_gpu
from clue_ft.utils.errors import Busy, GpuFull, Interrupted, LostProcess, Pruned, UserError, is_out_of_memory
from clue_ft.utils.files import reporting_disk_faults

if sys.platform == "win32":
    from multiprocessing.connection import PipeConnection as Connection
else:
    from multiprocessing.connection import Connection


def main(handle: int) -> int:
    parent = Connection(handle)
    if sys.platform != "win32":  # the parent learns of our end when the pipe closes, so no child may hold it open
        os.set_inheritable(handle, False)
        os.register_at_fork(after_in_child=parent.close)
    inbox: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=(parent, inbox), daemon=True).start()
    set_up_console(quiet=not is_main_process())
    with series_of_jobs():
        while True:
            *job, can_stay = inbox.get()
            try:
                outcome = _run(parent, inbox, *job)
            except LostProcess:
                return 2  # above the 1 of a crash, so that the parent names the process that was lost
            parent.send(("outcome", outcome))
            # After any failure the process ends, so that it can cost no later job.
            if not (can_stay and isinstance(outcome, Path | Pruned)):
                return 0 if isinstance(outcome, Path) else 1
            free_last_job()
            parent.send(("idle", None))


def _run(
    parent: Connection,
    inbox: SimpleQueue[Any],
    path: list[str],
    argv: list[str],
    config: Config,
    pickled: dict[str, bytes],
    constants: dict[str, dict[str, bytes]],
    has_pruner: bool,
) -> Path | BaseException:
    """The run's folder, or why it has not finished."""

    def pruner(fraction: float, score: float) -> bool:
        parent.send(("score", (fraction, score)))  # the study that decides lives in the parent
        return inbox.get()

    try:
        from clue_ft.pipeline.run import run

        sys.path += [entry for entry in path if entry not in sys.path]
        sys.argv = argv  # which a plug-in's module may parse
        _set_constants(constants)
        objects = {key: _unpickled(plugin) for key, plugin in pickled.items()}
        with reporting_disk_faults():
            return run(config, pruner if has_pruner else None, objects)
    except (Interrupted, Busy) as ending:
        return ending
    except Pruned:
        return Pruned()  # without the traceback, which holds the model
    except KeyboardInterrupt:
        return Interrupted(signal.SIGINT)
    except Exception as error:
        if shares_gpu() and _is_for_lack_of_memory(error):
            return GpuFull()
        if isinstance(error, LostProcess) or not isinstance(error, UserError):
            raise
        return UserError(str(error))  # a subclass may be a plug-in's, which the parent could not unpickle


def _is_for_lack_of_memory(error: BaseException | None) -> bool:
    return error is not None and (is_out_of_memory(error) or _is_for_lack_of_memory(error.__context__))


def _set_constants(constants: dict[str, dict[str, bytes]]) -> None:
    """Import all the modules and then change them, as the parent's program did."""
    for module in constants:
        import_fresh(module, read_sources(module))
    for module, values in constants.items():
        for name, value in values.items():
            receive(Global(module, name), pickle.loads(value))


def _unpickled(data: bytes) -> Plugin:
    plugin, owner, name = pickle.loads(data)
    if owner.__qualname__ != name:
        owner.__qualname__ = name
    return plugin


def _listen(parent: Connection, inbox: SimpleQueue[Any]) -> None:
    """Raise the signals that the parent has had, pass on its jobs and verdicts, and end when it ends."""
    with suppress(EOFError, OSError):
        while True:
            kind, value = parent.recv()
            if kind == "signal":
                signal.raise_signal(value)
            else:
                inbox.put(value)
    os._exit(1)


if __name__ == "__main__":
    try:
        sys.exit(main(int(sys.argv[1])))
    except KeyboardInterrupt:  # between two jobs, or in the imports. The parent knows it by the signal.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
