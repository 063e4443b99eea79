"""What a search has to show at any time: tune.json, the zip, and at its end the table and the commands."""

import logging
import shlex
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from tabulate import tabulate

from clue_ft.launch.packing import noting_earlier_zip, pack
from clue_ft.results.finished import FinishedRun
from clue_ft.results.protection import check_output
from clue_ft.results.tuned import mark_as_trial
from clue_ft.sweeps.search.judge import Runs
from clue_ft.sweeps.search.ledger import DEFAULT
from clue_ft.sweeps.search.request import Request, merged
from clue_ft.sweeps.search.task import TaskSearch
from clue_ft.sweeps.weights import remove_weights
from clue_ft.utils.files import atomic, checksum, write_json, write_text
from clue_ft.utils.values import group_by, show_duration

_KEPT_BESIDES = 3  # the best runs, which keep their weights even if they are not in the result

log = logging.getLogger(__name__)


class Outcome:
    def __init__(self, request: Request, tasks: Sequence[TaskSearch]) -> None:
        self._request = request
        self._tasks = tasks
        self._config = tasks[0].config
        self.file = Path(self._config.output_dir) / "tune.json"
        self._written = self.file.with_name(".tune") / "written"  # has a file named after each version's checksum
        check_output(self.file, [], replaces=[lambda file: (self._written / checksum(file)).exists()])
        self._results: dict[str, Runs] = {}
        self._packing = ""  # what `submit` said of the zip

    def update(self) -> None:
        """Once every task has a default run."""
        results = {task.name: task.result() for task in self._tasks}
        for task in self._tasks:
            self._mark(task)
            self._free_disk(task, results[task.name])
        if results != self._results and self._config.submit.board:
            with noting_earlier_zip(self._config):
                folders = [run.folder for runs in results.values() for run in runs]
                self._packing = pack(self._config, folders, all_of_them=True)
        for task in self._tasks:
            if results[task.name] != self._results.get(task.name):
                log.info("%s is now led by %s.", task.name, _described(task, results[task.name]))
        self._results = results
        with atomic(self.file) as scratch:
            write_json(scratch, {task.name: self._record(task) for task in self._tasks})
            write_text(self._written / checksum(scratch), "")

    def account(self, seconds: float) -> str:
        records = {task.name: self._record(task) for task in self._tasks}
        columns = {
            "default, on all of dev": "default",
            "default, held out": "default_held_out",
            "result, held out": "held_out",
        }
        rows: list[dict[str, Any]] = [
            {"task": name}
            | {heading: record[key] for heading, key in columns.items()}
            | {"examples": record["held_out_examples"], "runs": f"{len(record['runs'])} of {record['tried']}"}
            | {"time": show_duration(record["seconds"])}
            for name, record in records.items()
        ]
        if len(rows) > 1 and all(row[heading] is not None for row in rows for heading in columns):
            rows.append({"task": "mean"} | {heading: fmean(row[heading] for row in rows) for heading in columns})
        lines = [self._packing, "", tabulate(rows, "keys", floatfmt=".2f", disable_numparse=[0]), ""]
        lines.append("Held-out examples are a part of dev that chose nothing: no checkpoint, no recipe and no run.")
        lines.append(f"The search has taken {show_duration(seconds)}. {self.file} holds this table.")
        for task in self._tasks:
            lines += ["", *self._explanation(task, records[task.name])]
        return "\n".join(lines)

    def _explanation(self, task: TaskSearch, record: dict[str, Any]) -> list[str]:
        runs = self._results[task.name]
        what = "the default recipe stays" if record["is_default"] else "this beats the default by more than noise"
        lines = [f"{task.name}: {what}{f', as the average of {len(runs)} runs' if runs[1:] else ''}."]
        if record["cut"]:
            lines.append(f"  The default was cut to {record['cut']:,} updates to fit the budget.")
        if record["held_out"] is None:
            lines.append("  Dev has too few unseen examples to hold any out, so no score here is free of the choice.")
        lines += [f"  Note: {caveat}." for caveat in runs[0].caveats]
        lines += [f"  {command}" for command in record["commands"]]
        if record["best_run"] and not self._config.submit.board:
            score = record["best_run_held_out"]
            alone = "" if score is None else f", which scores {score:.2f} held out"
            command = shlex.join(["clue-ft", "export", record["best_run"], "--output", "DIR"])
            lines.append(f"  To export the best single run{alone}: {command}")
        return lines

    def _record(self, task: TaskSearch) -> dict[str, Any]:
        runs, contenders = self._results[task.name], task.contenders()
        default = next(iter(contenders))
        with_weights = [run for run in runs if run.folder.model.is_dir()]
        best = max(with_weights, key=lambda run: task.judge.merit([run]), default=None)
        return {
            "runs": list(map(_path, runs)),
            "default": default.score,
            "held_out": task.judge.held_out(runs),
            "default_held_out": task.judge.held_out([default]),
            "held_out_examples": len(task.judge.reserved),
            "metric": default.result.metric,
            "is_default": all(contenders[run].recipe == contenders[default].recipe for run in runs),
            "cut": default.result.steps if contenders[default].recipe else None,
            "default_run": _path(default),
            "best_run": best and _path(best),
            "best_run_held_out": best and task.judge.held_out([best]),
            "tried": sum(attempt.state in ("finished", "pruned") for attempt in task.attempts),
            "seconds": round(sum(attempt.seconds for attempt in task.attempts), 1),
            "commands": self._commands(task, runs),
        }

    def _commands(self, task: TaskSearch, runs: Runs) -> list[str]:
        """One for each recipe. It packs no zip, which would replace the search's."""
        contenders = task.contenders()
        search_path = ["--config-dir", str(self._request.config_dir)] if self._request.config_dir else []
        unpacked = ["submit.board=null"] if self._config.submit.board else []
        commands = []
        for recipe, alike in group_by(runs, lambda run: tuple(contenders[run].recipe)).items():
            seeds = f"seed={','.join(map(str, sorted(run.seed for run in alike)))}"
            words = self._request.of_one_run(merged(task.words, recipe, unpacked, [seeds]))
            commands.append(shlex.join(["clue-ft", *search_path, *words]))
        return commands

    def _mark(self, task: TaskSearch) -> None:
        """Where several recipes have competed, reports must know that their dev scores helped to choose."""
        contenders = task.contenders()
        if len({tuple(attempt.recipe) for attempt in contenders.values()}) > 1:
            for run in contenders:
                mark_as_trial(run.folder, sum(attempt.state in ("finished", "pruned") for attempt in task.current))

    def _free_disk(self, task: TaskSearch, result: Runs) -> None:
        """A night's search would fill a disk, and an average needs only the runs' scores."""
        keep = self._request.keep_weights
        ranking = sorted(task.contenders(), key=lambda run: (run not in result, -task.judge.merit([run])))
        kept = (
            [*ranking[: len(result) + _KEPT_BESIDES], task.run_of(task.current[0])] if keep is None else ranking[:keep]
        )
        for run in ranking:
            if run not in kept and run.folder.model.is_dir():
                remove_weights(run.folder)


def _path(run: FinishedRun) -> str:
    return str(run.folder.path.absolute())


def _described(task: TaskSearch, runs: Runs) -> str:
    """Such as `2 runs of train.ema=0.99, and one run of the default recipe`."""
    contenders = task.contenders()
    by_recipe = group_by(runs, lambda run: " ".join(contenders[run].recipe) or DEFAULT)
    counts = {recipe: f"{len(own)} runs" if own[1:] else "one run" for recipe, own in by_recipe.items()}
    return ", and ".join(f"{count} of {recipe}" for recipe, count in counts.items())
