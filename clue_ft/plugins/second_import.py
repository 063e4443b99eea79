"""Importing a plug-in's modules in another process, to learn what they read and what they make when left alone."""

import importlib
import os
import pickle
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from clue_ft.plugins import readings
from clue_ft.plugins.guard import without_effects
from clue_ft.plugins.module_globals import Global

_PATIENCE_SECONDS = 300


class SecondImport(NamedTuple):
    fingerprints: dict[Global, str | None]  # None for a global that it has not made
    is_whole: bool  # whether every statement ran to its end


def import_again(modules: Collection[str], wanted: Collection[Global], for_readings: bool = False) -> SecondImport:
    """From the files that they have here. With `for_readings`, what they read there counts as read here."""
    files = {module: sys.modules[module].__file__ for module in modules}
    request = pickle.dumps((files, list(wanted), sys.argv))
    # Without the port, a module that joins the process group fails and does not wait.
    variables = {name: value for name, value in os.environ.items() if name != "MASTER_PORT"}
    variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    variables["HF_HUB_OFFLINE"] = "1"  # the first import has downloaded what it needs
    command = [sys.executable, "-P", "-m", __name__]
    with suppress(subprocess.TimeoutExpired, pickle.UnpicklingError, EOFError):
        child = subprocess.run(
            command, input=request, env=variables, capture_output=True, timeout=_PATIENCE_SECONDS, check=False
        )
        fingerprints, is_whole, record = pickle.loads(child.stdout)
        if for_readings:
            readings.adopt(*record)
        return SecondImport(fingerprints, is_whole)
    return SecondImport(dict.fromkeys(wanted), is_whole=False)


def _answer() -> None:
    files, wanted, sys.argv = pickle.load(sys.stdin.buffer)
    with os.fdopen(os.dup(1), "wb") as reply:
        os.dup2(2, 1)  # so that what the modules print is no part of the reply
        with readings.watching(), without_effects(files) as skipped:
            for module in files:
                importlib.import_module(module)
        pickle.dump(({each: each.fingerprint() for each in wanted}, not skipped, readings.record()), reply)
    os._exit(0)  # without the modules' threads and exit handlers


if __name__ == "__main__":
    _answer()
