"""One of the processes that `launch` starts. It reads its job from a folder, and reports how it ended there."""

import json
import os
import pickle
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from clue_ft.config.schema import Config
from clue_ft.config.serialization import from_yaml
from clue_ft.utils.console import set_up_console
from clue_ft.utils.environment import is_main_process
from clue_ft.utils.errors import Busy, Interrupted, LostProcess, Pruned, UserError
from clue_ft.utils.files import remove, write_json


def main(mailbox: Path, parent: int) -> int:
    threading.Thread(target=_follow, args=(parent, mailbox / "signals"), daemon=True).start()
    set_up_console(quiet=not is_main_process())
    report: dict[str, Any]
    try:
        from clue_ft.pipeline.run import run

        pruner = partial(_ask, mailbox / "pruning") if (mailbox / "pruning").is_dir() else None
        sys.path += [entry for entry in json.loads((mailbox / "path").read_bytes()) if entry not in sys.path]
        objects = [pickle.loads(file.read_bytes()) for file in mailbox.glob("*.pickle")]
        config = from_yaml(Config, mailbox / "config.yaml")
        report = {"folder": str(run(config, pruner, {plugin.key: plugin for plugin in objects}))}
    except Pruned:
        report = {"pruned": True}
    except LostProcess:
        return 2  # above the 1 of a crash, so that the parent names the process that was lost
    except Busy as busy:
        report = {"busy": str(busy)}
    except UserError as error:
        report = {"error": str(error)}
    except Interrupted as stop:
        report = {"signal": stop.signal_number}
    except KeyboardInterrupt:
        report = {"signal": signal.SIGINT}
    write_json(mailbox / f"{os.environ['RANK']}.json", report)
    return 0 if "folder" in report else 1


def _ask(folder: Path, fraction: float, score: float) -> bool:
    """Whether to give up. The study that decides lives in the parent."""
    write_json(folder / "question", [fraction, score])
    while not (answer := folder / "answer").is_file():
        time.sleep(0.05)
    verdict = json.loads(answer.read_text(encoding="utf-8"))
    remove(answer)
    return verdict


def _follow(parent: int, signals: Path) -> None:
    """Raise the signals that the parent has had, and end with it. Blocking on a pipe would hang imports on Windows."""
    with suppress(psutil.NoSuchProcess, FileNotFoundError):
        process, raised = psutil.Process(parent), 0
        while process.status() != psutil.STATUS_ZOMBIE:
            for number in signals.read_bytes()[raised:]:
                raised += 1
                signal.raise_signal(number)
            time.sleep(0.05)
    os._exit(1)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), int(sys.argv[2])))
