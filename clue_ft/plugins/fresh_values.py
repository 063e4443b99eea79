"""What a plug-in's globals are when nothing has touched them, as an import in another process shows."""

import importlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Collection
from contextlib import suppress
from operator import attrgetter
from typing import NamedTuple

from clue_ft.plugins.fingerprint import value_fingerprint
from clue_ft.plugins.second_import import GuardedFinder

_PATIENCE_SECONDS = 300


class Global(NamedTuple):
    module: str
    name: str  # such as `LEXICON` or `Focal.weights`

    def fingerprint(self) -> str | None:
        """Of its value in this process. None if it has none, or one that cannot be hashed."""
        with suppress(Exception):  # each library refuses in its own way
            return value_fingerprint(attrgetter(self.name)(sys.modules[self.module]))
        return None


def fresh_fingerprints(wanted: Collection[Global], modules: Collection[str]) -> dict[Global, str | None]:
    """Import `modules` from the files that they have here. A global that this fails to make has None."""
    files = {module: sys.modules[module].__file__ for module in modules}
    request = json.dumps([files, list(wanted), sys.argv])
    # Without the port, a module that joins the process group fails and does not wait.
    variables = {name: value for name, value in os.environ.items() if name != "MASTER_PORT"}
    variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    command = [sys.executable, "-P", "-m", __name__]
    with suppress(subprocess.TimeoutExpired, json.JSONDecodeError):
        child = subprocess.run(
            command, input=request.encode(), env=variables, capture_output=True, timeout=_PATIENCE_SECONDS, check=False
        )
        return dict(zip(wanted, json.loads(child.stdout), strict=True))
    return dict.fromkeys(wanted)


def _answer() -> None:
    files, wanted, sys.argv = json.load(sys.stdin)
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as reply:
        os.dup2(2, 1)  # so that what the modules print is no part of the reply
        tempfile.gettempdir()  # whose first call writes a file, which the modules may not
        sys.meta_path.insert(0, GuardedFinder(files))
        for module in files:
            importlib.import_module(module)
        json.dump([Global(*each).fingerprint() for each in wanted], reply)
    os._exit(0)  # without the modules' threads and exit handlers


if __name__ == "__main__":
    _answer()
