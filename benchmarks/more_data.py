"""Measure what other tasks and unlabelled text give, for docs/scores.md. Each arm has three seeds.

python -m benchmarks.more_data DATA_DIR OUTPUT_DIR [--jobs N] [--study NAME] [model.num_layers=4 ...]

Every arm keeps its last weights, so dev chooses no checkpoint. The same command goes on after a stop.
"""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean

from clue_ft.config.catalog import load_task
from clue_ft.config.schema import DataConfig
from clue_ft.data.examples import normalized
from clue_ft.data.splits import load_split, sample
from clue_ft.results.finished import read_runs
from clue_ft.utils.files import write_text

SEEDS = (1, 2, 3)
LABELLED = 1000
UNLABELLED = 10_000

COMMON = "model=bert-base train.eval_every=100000"
OCNLI = "experiment=ocnli-3k per_task.cmnli.data.limit_dev=1000"
EPRSTMT = (
    "task=fewclue/eprstmt data.split=all data.limit_test=0 data.limit_test_public=1000 train.epochs=5 train.lr=5e-5"
)
REVIEWS = "per_task.chnsenticorp.data.max_length=64 per_task.chnsenticorp.data.limit_dev=200"
TNEWS = f"task=tnews data.limit_train={LABELLED} data.limit_test=0 train.batch_size=32 train.lr=5e-5"
# The two arms with a helper give it as many updates, of as many examples.
HELPED = {
    "ocnli/alone": OCNLI,
    "ocnli/first": f"{OCNLI} train.transfer=cmnli per_task.cmnli.train.epochs=3",
    "ocnli/joint": f"{OCNLI} train.auxiliary=[cmnli]",
    "eprstmt/alone": EPRSTMT,
    "eprstmt/first": f"{EPRSTMT} {REVIEWS} train.transfer=chnsenticorp "
    + " ".join(f"per_task.chnsenticorp.train.{setting}" for setting in ("batch_size=8", "lr=5e-5", "max_steps=280")),
    "eprstmt/joint": f"{EPRSTMT} {REVIEWS} train.auxiliary=[chnsenticorp] train.task_temperature=4",
}


def write_unlabelled(data_dir: Path, file: Path) -> None:
    """Training titles, each once, that are in neither the labelled sample nor dev nor test."""
    task, data = load_task("tnews"), DataConfig(dir=str(data_dir))
    train, dev, test = (split.examples for name in ("train", "dev", "test") if (split := load_split(task, data, name)))
    taken = {normalized(example.texts[0]) for example in (*sample(train, LABELLED), *dev, *test)}
    distinct = {normalized(example.texts[0]): example for example in train}
    free = [example for title, example in distinct.items() if title not in taken]
    write_text(file, "".join(f"{example.texts[0]}\n" for example in sample(free, UNLABELLED)))


class Bench:
    def __init__(self, data_dir: Path, output_dir: Path, jobs: int, overrides: list[str]) -> None:
        self._root = output_dir
        self._overrides = [f"data.dir={data_dir}", *overrides]
        self._pool = ThreadPoolExecutor(jobs)

    def train(self, arm: str, recipe: str, *words: str) -> None:
        """`arm` is a study's folder and a variant, which has a folder of its own so that it can be a teacher."""
        own = [f"variant={Path(arm).name}", f"output_dir={self._root / arm}"]
        command = [*recipe.split(), *COMMON.split(), *self._overrides, *own, *words]
        list(self._pool.map(lambda seed: _clue_ft(*command, f"seed={seed}"), SEEDS))

    def self_training(self, titles: Path) -> None:
        """Over the labelled rows alone an arm takes 10 epochs, and with the eleven times as many rows it takes 3."""
        few, many = f"{TNEWS} train.epochs=10", f"{TNEWS} train.epochs=3"
        unlabelled = f"data.unlabeled_file={titles}"
        self.train("tnews/alone", few)
        self.train("tnews/self-trained", many, f"train.teacher={self._root / 'tnews/alone'}", unlabelled)
        best = max(("tnews/alone", "tnews/self-trained"), key=self._mean)
        student = ["model.num_layers=2", f"train.teacher={self._root / best}"]
        with ThreadPoolExecutor() as arms:
            labelled = arms.submit(self.train, "student/labelled", few, *student)
            self.train("student/unlabelled", many, *student, unlabelled)
            labelled.result()

    def _mean(self, arm: str) -> float:
        return fmean(run.score or 0 for run in read_runs([self._root / arm]))


def _clue_ft(*words: str) -> None:
    subprocess.run([sys.executable, "-m", "clue_ft", *words], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("output_dir", type=Path)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--study", choices=["ocnli", "eprstmt", "tnews"], help="by default all")
    arguments = parser.parse_intermixed_args()
    root = arguments.output_dir.absolute()
    bench = Bench(arguments.data_dir.absolute(), root, arguments.jobs, arguments.overrides)
    arms = {arm: partial(bench.train, arm, recipe) for arm, recipe in HELPED.items()}
    arms["tnews/"] = partial(bench.self_training, root / "titles.txt")
    write_unlabelled(arguments.data_dir, root / "titles.txt")
    with ThreadPoolExecutor(len(arms)) as threads:
        for started in [threads.submit(train) for arm, train in arms.items() if arm.startswith(arguments.study or "")]:
            started.result()
    for study, baseline in {"ocnli": "alone", "eprstmt": "alone", "tnews": "alone", "student": "labelled"}.items():
        if (root / study / baseline).is_dir():
            _clue_ft("report", str(root / study), "--baseline", baseline)


if __name__ == "__main__":
    main()
