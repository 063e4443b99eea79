"""Test `tune.budget` on examples that it never saw, for docs/tune.md. Half of each dev set is hidden, as its test set.

python -m benchmarks.budget DATA_DIR OUTPUT_DIR [--seeds 1,101,201] [model.num_layers=4 ...]

For each seed it trains the default recipes, and searches with ever larger budgets, as multiples of the defaults' time.
For the first seed it also trains PaddleNLP's grid. Run it on a quiet machine. The same command goes on after a stop.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev

from tabulate import tabulate

from clue_ft.config.catalog import load_task
from clue_ft.config.schema import DataConfig
from clue_ft.data.holdout import hold_out
from clue_ft.data.splits import load_split
from clue_ft.results.dev import saved_scores, scored_examples
from clue_ft.results.finished import PUBLIC, FinishedRun, read_runs
from clue_ft.results.folder import RunFolder
from clue_ft.utils.files import write_json, write_text
from clue_ft.utils.values import group_by

# Training examples. With 1,000, TNEWS's default recipe hardly leaves the majority class, and anything would beat it.
TASKS = {"tnews": 4000, "ocnli": 2000, "afqmc": 2000}
COMMON = "model=bert-base model.num_layers=2 data.limit_test=0 data.limit_test_public=9999"
DEV_EXAMPLES = 3000  # at most, of which half are hidden

Row = dict[str, float]  # "seconds", "hidden" and "own", each but the first a mean over the tasks


def hide_half_of_dev(name: str, data_dir: Path, folder: Path) -> list[str]:
    """Write the two halves, and return the overrides that choose the task's data."""
    task = load_task(name)
    dev = load_split(task, DataConfig(dir=str(data_dir), limit_dev=DEV_EXAMPLES), "dev")
    assert dev is not None
    overrides = [f"per_task.{name}.data.limit_train={TASKS[name]}"]
    for key, examples in zip(("dev", PUBLIC), hold_out(dev.examples, 0.5, task.grouped_by), strict=True):
        columns = [task.fields[role][0] for role in ("text", "pair") if role in task.fields]
        rows = [dict(zip(columns, example.texts, strict=True)) | {"label": example.gold} for example in examples]
        file = folder / f"{name}-{key}.json"
        write_text(file, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
        overrides.append(f"per_task.{name}.data.{key}_file={file}")
    return overrides


def hidden_score(runs: Sequence[FinishedRun]) -> float:
    """Of the runs' average."""
    answer_type = runs[0].answer_type
    answers = answer_type.decode(answer_type.ensemble([saved_scores(run, PUBLIC) for run in runs]))
    return runs[0].stored_metric[1](answers, scored_examples(runs[0], PUBLIC, None))


def sweep(words: list[str], folder: Path) -> Row:
    """Each task's best run by dev. The time is that of the runs alone, without starting them."""
    _clue_ft("-m", *words, f"output_dir={folder}", "sweep.keep_weights=0")
    runs = read_runs([folder])
    best = [max(own, key=lambda run: run.score or 0) for own in group_by(runs, lambda run: run.task).values()]
    return {
        "seconds": sum(run.result.seconds for run in runs),
        "hidden": fmean(hidden_score([run]) for run in best),
        "own": fmean(run.score or 0 for run in best),
    }


def search(words: list[str], folder: Path, seconds: float) -> Row:
    _clue_ft("tune", *words, f"output_dir={folder}", f"tune.budget={seconds:.0f}s")
    results = json.loads((folder / "tune.json").read_text(encoding="utf-8")).values()
    (ledger,) = folder.glob(".tune/search-*.json")
    packed = [[FinishedRun(RunFolder(Path(run))) for run in result["runs"]] for result in results]
    return {
        "seconds": json.loads(ledger.read_text(encoding="utf-8"))["seconds"],
        "hidden": fmean(map(hidden_score, packed)),
        "own": fmean(result["held_out"] for result in results),
    }


def _clue_ft(*words: str) -> None:
    subprocess.run([sys.executable, "-m", "clue_ft", *words], check=True, stdout=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("output_dir", type=Path)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--seeds", default="1,101,201", help="far apart, since a search counts up from its own")
    parser.add_argument("--multiples", type=int, nargs="*", default=[2, 3, 4, 5, 10], help="the budgets, rising")
    arguments = parser.parse_intermixed_args()
    root, data_dir = arguments.output_dir.absolute(), arguments.data_dir.absolute()
    halves = [word for task in TASKS for word in hide_half_of_dev(task, data_dir, root)]
    common = [f"task={','.join(TASKS)}", *COMMON.split(), f"data.dir={data_dir}", *halves, *arguments.overrides]
    file = root / "rows.json"
    rows: dict[str, dict[str, Row]] = json.loads(file.read_text(encoding="utf-8")) if file.is_file() else {}
    seeds = arguments.seeds.split(",")
    searches = [f"tune, {multiple} times" for multiple in arguments.multiples]
    for seed in seeds:
        words, folder = [*common, f"seed={seed}"], root / seed
        grids = ["grid"] if seed == seeds[0] else []
        for name in ("default", *searches, *grids):
            if seed in rows.setdefault(name, {}):
                continue
            if name == "default":
                rows[name][seed] = sweep(words, folder / name)
            elif name == "grid":
                rows[name][seed] = sweep(["experiment=paddle-grid", *words], folder / name)
            else:
                rows[name][seed] = search(
                    words, folder / "tune", int(name.split()[1]) * rows["default"][seed]["seconds"]
                )
            write_json(file, rows)
    table = []
    for name, by_seed in rows.items():
        seconds, hidden, own = ([row[key] for row in by_seed.values()] for key in ("seconds", "hidden", "own"))
        spread = stdev(hidden) if len(hidden) > 1 else None
        table.append((name, len(hidden), round(fmean(seconds)), fmean(hidden), spread, fmean(own)))
    print(tabulate(table, ("", "seeds", "seconds", "hidden", "sd", "its own estimate"), floatfmt=".2f"))


if __name__ == "__main__":
    main()
