"""Whether a multiple-choice run reads: its dev accuracy with the passages, with other questions', and with none.

python -m benchmarks.passages RUN
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
from scipy.stats import binomtest
from tabulate import tabulate

from clue_ft.answers.scores import Scores
from clue_ft.data.examples import ChoiceExample
from clue_ft.inference.predict import RunPredictor
from clue_ft.results.dev import dev_examples
from clue_ft.results.finished import FinishedRun
from clue_ft.results.folder import RunFolder
from clue_ft.results.trust import Trust


def swapped(examples: Sequence[ChoiceExample]) -> list[ChoiceExample]:
    """Each passage gives way to the next in length, so that only its content changes."""
    passages = sorted({example.passage for example in examples}, key=lambda passage: (len(passage), passage))
    other = dict(zip(passages, [*passages[1:], passages[-2]], strict=True))
    return [example._replace(passage=other[example.passage]) for example in examples]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--trust-code", action="store_true", help="import the run's plug-ins")
    arguments = parser.parse_args()
    folder = RunFolder.open(arguments.run)
    predictor = RunPredictor(folder, Trust(arguments.trust_code, "--trust-code"))
    examples = cast(list[ChoiceExample], dev_examples(FinishedRun(folder)))

    def is_right(scores: Scores) -> np.ndarray:
        return np.array(predictor.answer_type.decode(scores)) == [example.gold for example in examples]

    own = is_right(Scores.load(folder.scores_file("dev"), len(examples)))
    rows = [["its own", 100 * own.mean()]]
    blanked = [example._replace(passage="") for example in examples]
    for name, changed in {"another question's": swapped(examples), "none": blanked}.items():
        right = is_right(predictor(changed))
        lost, won = int((own & ~right).sum()), int((right & ~own).sum())
        rows.append([name, 100 * right.mean(), lost, won, binomtest(lost, lost + won).pvalue if lost + won else 1])
    print(tabulate(rows, ("passage", "accuracy", "lost", "won", "McNemar's p"), floatfmt=("", ".1f", "", "", ".2g")))


if __name__ == "__main__":
    main()
