"""One of the processes that `processes.supervise` starts. Its run comes through a pipe, and its outcome goes back."""

import importlib
import os
import pickle
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from clue_ft.plugins.plugin import Plugin
from clue_ft.utils.console import set_up_console
from clue_ft.utils.environment import is_main_process
from clue_ft.utils.errors import Busy, Interrupted, LostProcess, Pruned, UserError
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
    path, config, pickled, constants, has_pruner = parent.recv()
    verdicts: SimpleQueue[bool] = SimpleQueue()
    threading.Thread(target=_listen, args=(parent, verdicts), daemon=True).start()
    set_up_console(quiet=not is_main_process())

    def pruner(fraction: float, score: float) -> bool:
        parent.send(("score", (fraction, score)))  # the study that decides lives in the parent
        return verdicts.get()

    outcome: Path | BaseException
    try:
        from clue_ft.pipeline.run import run

        sys.path += [entry for entry in path if entry not in sys.path]
        _set_constants(constants)
        objects = {key: _unpickled(plugin) for key, plugin in pickled.items()}
        with reporting_disk_faults():
            outcome = run(config, pruner if has_pruner else None, objects)
    except LostProcess:
        return 2  # above the 1 of a crash, so that the parent names the process that was lost
    except (Interrupted, Busy, Pruned) as ending:
        outcome = ending
    except UserError as error:
        outcome = UserError(str(error))  # a subclass may be a plug-in's, which the parent could not unpickle
    except KeyboardInterrupt:
        outcome = Interrupted(signal.SIGINT)
    parent.send(("outcome", outcome))
    return 0 if isinstance(outcome, Path) else 1


def _set_constants(constants: dict[str, dict[str, bytes]]) -> None:
    """Import all the modules and then change them, as the parent's program did."""
    modules = {name: importlib.import_module(name) for name in constants}
    for name, values in constants.items():
        vars(modules[name]).update({constant: pickle.loads(value) for constant, value in values.items()})


def _unpickled(data: bytes) -> Plugin:
    plugin, owner, name = pickle.loads(data)
    if owner.__qualname__ != name:
        owner.__qualname__ = name
    return plugin


def _listen(parent: Connection, verdicts: SimpleQueue[bool]) -> None:
    """Raise the signals that the parent has had, pass on its verdicts, and end when it ends."""
    with suppress(EOFError, OSError):
        while True:
            kind, value = parent.recv()
            if kind == "signal":
                signal.raise_signal(value)
            else:
                verdicts.put(value)
    os._exit(1)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
