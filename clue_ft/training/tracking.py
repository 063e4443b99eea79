"""Copying a run's log to wandb or TensorBoard. The run folder has it all, so a failure here costs only a warning."""

import logging
import os
import shlex
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from clue_ft.config.schema import NAMED_PLUGINS, SINGLE_PLUGINS, Config
from clue_ft.results.folder import RunFolder
from clue_ft.results.result import Result
from clue_ft.utils.errors import Interrupted, Pruned, first_line
from clue_ft.utils.files import remove, write_text
from clue_ft.utils.values import flatten, show_value

log = logging.getLogger(__name__)

_WANDB_PATIENCE = 30  # seconds, for its server at the start and at the end
_OFFLINE = "wandb logs offline (%s). Upload later with `wandb sync %s`."


class Tracker:
    """Does nothing with `tracker=none`, where it is not `active`, and after its first failure."""

    def __init__(self, config: Config, folder: RunFolder, active: bool) -> None:
        self._config, self._folder = config, folder
        self._working = active and config.tracker.name != "none"
        self._service: _Wandb | _TensorBoard | None = None

    def __enter__(self) -> "Tracker":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._service:
            with self._guard():
                self._service.close(failed=kind not in (None, Pruned, Interrupted))

    def start(self, history: list[dict[str, Any]]) -> None:
        """`history` is what a resumed run has logged so far."""
        if self._working:
            with self._guard():
                self._service = _SERVICES[self._config.tracker.name](self._config, self._folder)
                for entry in [] if self._service.has_history else history:
                    self.log(entry)

    def log(self, entry: dict[str, Any]) -> None:
        """A line of metrics.jsonl."""
        values = {
            f"train/{name}": value for name, value in entry.items() if name != "step" and isinstance(value, int | float)
        }
        if "train/loss" in values and entry.get("task", self._config.task.name) != self._config.task.name:
            values[f"auxiliary/{entry['task']}/loss"] = values.pop("train/loss")
        values |= {f"dev/{name}": value for name, value in entry.get("dev", {}).items()}
        if "drawn" in entry and isinstance(entry.get("auxiliary"), dict):
            values |= {f"drawn/{task}": count for task, count in entry["drawn"].items()}
            for task, metrics in entry["auxiliary"].items():
                values |= {f"auxiliary/{task}/{name}": value for name, value in metrics.items()}
        if values and self._service and self._working:
            with self._guard():
                self._service.log(values, entry["step"])

    def conclude(self, result: Result) -> None:
        values = {name: getattr(result, name) for name in ("score", "best_step", "tokens_per_second")} | result.dev
        if self._service and self._working:
            with self._guard():
                self._service.conclude({f"final/{name}": value for name, value in values.items() if value is not None})

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a service fails in more ways than it documents
            if self._working:
                log.warning("Going on without %s, which failed: %s", self._config.tracker.name, first_line(error))
            self._working = False


class _Wandb:
    def __init__(self, config: Config, folder: RunFolder) -> None:
        import wandb

        # Not the run's name: a run that was deleted and trained again must not be appended to its old self.
        id_file = folder.path / "wandb-id"
        self.has_history = id_file.is_file()
        place = Path(os.environ.get("WANDB_DIR", folder.path))
        logs = shlex.quote(str(place / "wandb"))
        options: dict[str, Any] = {
            "id": id_file.read_text(encoding="utf-8") if self.has_history else _new_id(),
            "name": folder.path.name,
            "project": config.tracker.project or os.environ.get("WANDB_PROJECT", "clue_ft"),
            "group": config.tracker.group,
            "dir": place,
            "resume": "allow",  # offline too, where `wandb sync` then appends each part to the one before
            "config": _settings(config),
            "reinit": "create_new",  # the caller's own wandb run, if there is one, is left alone
            "settings": wandb.Settings(
                console="off", quiet=True, init_timeout=_WANDB_PATIENCE, finish_timeout=_WANDB_PATIENCE
            ),
        }
        if wandb.setup().settings.mode in ("offline", "dryrun", "disabled"):
            self._run = wandb.init(**options)
        elif not wandb.login(prompt=False, verify=False):
            log.warning(_OFFLINE, "nobody is logged in", logs)
            self._run = wandb.init(**options, mode="offline")
        else:
            try:
                self._run = wandb.init(**options)
            except wandb.Error as error:
                log.warning(_OFFLINE, first_line(error), logs)
                options["id"], self.has_history = _new_id(), False  # the failed attempt still holds the old one
                self._run = wandb.init(**options, mode="offline")
        write_text(id_file, options["id"])

    def log(self, values: dict[str, float], step: int) -> None:
        self._run.log(values, step=step)

    def conclude(self, values: dict[str, float]) -> None:
        self._run.summary.update(values)

    def close(self, failed: bool) -> None:
        self._run.finish(exit_code=int(failed))


class _TensorBoard:
    has_history = False  # it starts afresh, since what was logged after the checkpoint would show twice

    def __init__(self, config: Config, folder: RunFolder) -> None:
        from torch.utils.tensorboard import SummaryWriter

        remove(folder.path / "tensorboard")
        self._writer = SummaryWriter(folder.path / "tensorboard", flush_secs=10)
        self._settings = {
            key: show_value(value) if isinstance(value, list) else value
            for key, value in _settings(config).items()
            if value is not None
        }

    def log(self, values: dict[str, float], step: int) -> None:
        for name, value in values.items():
            self._writer.add_scalar(name, value, step)

    def conclude(self, values: dict[str, float]) -> None:
        self._writer.add_hparams(self._settings, values, run_name=".")

    def close(self, failed: bool) -> None:
        self._writer.close()


_SERVICES: dict[str, type[_Wandb | _TensorBoard]] = {"wandb": _Wandb, "tensorboard": _TensorBoard}


def _new_id() -> str:
    return uuid.uuid4().hex[:12]


def _settings(config: Config) -> dict[str, Any]:
    values = asdict(config)
    sections = ("model", "head", "data", "train", "seed", "variant", *SINGLE_PLUGINS, *NAMED_PLUGINS)
    return {"task.name": config.task.name} | flatten({section: values[section] for section in sections})
