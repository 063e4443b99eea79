"""Flip a tenth of ChnSentiCorp's training labels, and count how many `analyze` and cleanlab find, for docs/analysis.md.

pip install cleanlab
python -m benchmarks.suspects DATA_DIR OUTPUT_DIR [model.num_layers=12 ...]
"""

import argparse
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
from cleanlab.filter import find_label_issues
from tabulate import tabulate

import clue_ft
from clue_ft.config.catalog import load_task
from clue_ft.config.schema import DataConfig
from clue_ft.data.io.export import write_table
from clue_ft.data.splits import load_split
from clue_ft.results.folder import find_runs

FLIPPED = 0.1
RECIPE = "model=bert-base model.num_layers=4 data.folds=3 data.max_length=128 train.epochs=1 train.lr=5e-5"
FIRST = (50, 200, 500)


def write_noisy(data_dir: Path, file: Path) -> set[int]:
    """Returns the ids of the rows whose label it has flipped."""
    train = load_split(load_task("chnsenticorp"), DataConfig(dir=str(data_dir)), "train")
    assert train is not None
    flipped = set(random.Random(0).sample(range(train.total), round(FLIPPED * train.total)))
    rows = [(row, e.texts[0], int(e.gold) ^ (row in flipped)) for row, e in enumerate(train.examples)]
    write_table(file, ["id", "text", "label"], rows)
    return flipped


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("output_dir", type=Path)
    parser.add_argument("overrides", nargs="*")
    arguments = parser.parse_intermixed_args()
    root = arguments.output_dir.absolute()
    flipped = write_noisy(arguments.data_dir, file := root / "noisy.xlsx")
    words = ["task=custom", f"data.train_file={file}", *RECIPE.split(), f"output_dir={root}", *arguments.overrides]
    subprocess.run([sys.executable, "-m", "clue_ft", *words], check=True, stdout=sys.stderr)

    folds = [clue_ft.load(run.path).dev() for run in find_runs([root])]
    ids, labels, shares = (np.concatenate([fold[key] for fold in folds]) for key in ("id", "gold", ["p(0)", "p(1)"]))
    rankings = {
        "analyze": clue_ft.analyze(root).suspects.id.tolist(),
        "cleanlab": ids[find_label_issues(labels.astype(int), shares, return_indices_ranked_by="self_confidence")],
    }
    table = [
        (name, len(ranked), *(100 * len(flipped.intersection(ranked[:count])) / count for count in FIRST))
        for name, ranked in rankings.items()
    ]
    print(tabulate(table, ("", "listed", *(f"precision of {count}" for count in FIRST)), floatfmt=".1f"))


if __name__ == "__main__":
    main()
