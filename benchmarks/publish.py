"""Keep a record of a full run, and write the table of docs/scores.md and `report`'s reference rows from all records.

python -m benchmarks.publish RUN --machine "One core of an AMD EPYC (Zen 5)"
python -m benchmarks.publish
"""

import argparse
import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import yaml

from clue_ft.config.schema import PATH_KEYS, Config, SubmitConfig, TrackerConfig
from clue_ft.config.serialization import to_yaml
from clue_ft.pipeline.configure import configure
from clue_ft.results.finished import FinishedRun
from clue_ft.results.folder import RunFolder, find_runs
from clue_ft.results.naming import affects_result, safe_name
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import write_json, write_text
from clue_ft.utils.values import flatten, group_by, show_duration, show_value

ROOT = Path(__file__).parents[1]
RECORDS = ROOT / "benchmarks/full_runs"
PAGE = ROOT / "docs/scores.md"
REFERENCE = ROOT / "conf/reference.yaml"

_NOTICE = "Written by `python -m benchmarks.publish` from benchmarks/full_runs/."
_TABLE = re.compile(rf"(?<=<!-- {re.escape(_NOTICE)} -->\n\n)(\|.*\n)+")
_HEADER = "| Task | Command | Dev, best | Dev, last | Published dev | Processor | Precision | Time |"
_EARLIER_STAGE = ("train.transfer", "train.tapt", "train.tapt_lr")


def record(folder: RunFolder, machine: str, records: Path = RECORDS) -> None:
    """Copies the run's config, result and learning curve, which hold no text of the data, less their local paths."""
    run, config = FinishedRun(folder), folder.config()
    local = [key for key in PATH_KEYS if run.config[key] and key not in ("data.dir", "model.path", "output_dir")]
    faults = [*run.caveats, *(f"{key} is set" for key in (*local, *run.plugins) if key != "submit.output")]
    if run.score is None:
        faults.append("it has no dev score")
    if config.model.num_layers:
        faults.append("layers are cut")
    if faults:
        raise UserError(f"{folder.path} is not a full run that anyone can repeat: {'; '.join(faults)}.")
    kept = RunFolder(records / safe_name("-".join([run.task, run.model, *changes(config), f"seed{run.seed}"])))
    if kept.path.exists():
        raise UserError(f"{kept.path} already records this command. A second try does not replace the first.")
    data = replace(config.data, dir="data")
    config = replace(config, data=data, output_dir="outputs", tracker=TrackerConfig(), submit=SubmitConfig())
    splits = {
        name: split | {"source": "/".join(("data", *Path(split["source"]).parts[-2:]))}
        for name, split in folder.result()["data"].items()
    }
    write_text(kept.config_file, to_yaml(config))
    write_json(kept.result_file, folder.result() | {"data": splits, "machine": machine})
    shutil.copyfile(folder.metrics_file, kept.metrics_file)


def changes(config: Config) -> list[str]:
    """The overrides that turn today's default recipe into this one, so a command stays true if a default changes."""
    base = [f"task={config.task.name}", f"model={config.model.name}"]
    head = [] if configure(*base).head["name"] == config.head["name"] else [f"head={config.head['name']}"]
    own = flatten(vars(config))
    default = flatten(vars(configure(*base, *head)))
    keys = [key for key in default | own if key != "seed" and (affects_result(key) or key in _EARLIER_STAGE)]
    return head + [f"{key}={show_value(own.get(key))}" for key in keys if own.get(key) != default.get(key)]


def generated(records: Path = RECORDS) -> dict[Path, str]:
    """What each file should hold."""
    runs = {run: changes(run.folder.config()) for run in map(FinishedRun, find_runs([records]))}
    table = "\n".join([_HEADER, "|---" * (_HEADER.count("|") - 1) + "|", *(_row(run, runs[run]) for run in runs), ""])
    by_model = group_by((run for run in runs if not runs[run]), lambda run: run.model)
    rows = {"rows": [_reference(model, own) for model, own in by_model.items()]}
    return {
        PAGE: _TABLE.sub(lambda _: table, PAGE.read_text(encoding="utf-8")),
        REFERENCE: f"# {_NOTICE}\n{yaml.safe_dump(rows, sort_keys=False, width=120)}",
    }


def _row(run: FinishedRun, changed: list[str]) -> str:
    result, published = run.result, run.result.published
    last = [entry["dev"] for entry in run.folder.log() if "dev" in entry][-1][result.metric]
    cells = [
        run.task,
        f"`clue-ft {' '.join([f'task={run.task}', f'model={run.model}', *changed, f'seed={run.seed}'])}`",
        f"**{run.score:.2f}**",
        f"{last:.2f}",
        f"{published.score:.2f} ({published.source})" if published and published.model == run.model else "",
        run.folder.result()["machine"],
        result.precision,
        show_duration(result.seconds),
    ]
    return f"| {' | '.join(cells)} |"


def _reference(model: str, runs: list[FinishedRun]) -> dict[str, object]:
    by_task = group_by(runs, lambda run: run.task)
    seeds = ", ".join(f"{task} {len(own)}" for task, own in by_task.items())
    count = "one seed" if len(by_task) == len(runs) else f"the mean over seeds ({seeds})"
    return {
        "model": model,
        "split": "dev",
        "source": f"clue_ft's own runs of `task=TASK model={model}`, {count}",
        "scores": {task: round(fmean(run.score or 0 for run in own), 2) for task, own in by_task.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", nargs="?", type=Path, help="a finished run to add")
    parser.add_argument("--machine", help="the processor that it ran on, and how many cores")
    arguments = parser.parse_args()
    if bool(arguments.run) != bool(arguments.machine):
        parser.error("a run and --machine go together")
    try:
        if arguments.run:
            record(RunFolder.open(arguments.run), arguments.machine)
        for file, text in generated().items():
            write_text(file, text)
    except UserError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
