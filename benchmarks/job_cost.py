"""What each further job of a sweep costs outside training: all of TNEWS and BERT-base, with one update of 2 examples.

python -m benchmarks.job_cost --data-dir DIR
python -m benchmarks.job_cost --data-dir DIR --other CHECKOUT    # also another version of clue_ft, in turns
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from tabulate import tabulate

from clue_ft.results.folder import find_runs

_ROOT = Path(__file__).parents[1]
_JOB = "task=tnews model=bert-base train.max_steps=1 train.batch_size=2 data.limit_dev=8 data.limit_test=8"
_LAUNCHERS = {"basic": 1, "joblib": 2}  # and their jobs at a time
_ROUNDS_OF_JOBS = 4  # of which the first is not counted


def seconds_a_job(checkout: Path, data_dir: Path, launcher: str) -> float:
    """The time from the end of one job to the end of the next one in its process."""
    parallel = _LAUNCHERS[launcher]
    with tempfile.TemporaryDirectory() as output_dir:
        words = [*_JOB.split(), f"seed=range({_ROUNDS_OF_JOBS * parallel})", f"hydra/launcher={launcher}"]
        words += [f"data.dir={data_dir.absolute()}", f"output_dir={output_dir}"]
        subprocess.run([sys.executable, "-m", "clue_ft", "-m", *words], cwd=checkout, check=True, stdout=sys.stderr)
        ends = sorted(run.result_file.stat().st_mtime for run in find_runs([Path(output_dir)]))
    return (sum(ends[-parallel:]) - sum(ends[:parallel])) / (len(ends) - parallel)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--other", type=Path, metavar="CHECKOUT")
    parser.add_argument("--repeats", type=int, default=3, help="of which the median is shown (%(default)s)")
    arguments = parser.parse_args()
    checkouts = list(filter(None, (_ROOT, arguments.other)))
    rows = []
    for launcher in _LAUNCHERS:
        turns = [
            [seconds_a_job(at, arguments.data_dir, launcher) for at in checkouts] for _ in range(arguments.repeats)
        ]
        ours, *other = map(median, zip(*turns, strict=True))
        rows.append([launcher, ours, *other, *(ours / seconds for seconds in other)])
    print(tabulate(rows, ["launcher", "seconds", "the other version", "share"][: len(rows[0])], floatfmt=".2f"))


if __name__ == "__main__":
    main()
