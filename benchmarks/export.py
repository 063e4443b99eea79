"""An int8 export against the stock fp32 pipeline, on a finished classification run's dev set.

python -m benchmarks.export RUN
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

from tabulate import tabulate

import clue_ft
from clue_ft.data.splits import sample
from clue_ft.export.check import Runner, Script, stock_pipeline
from clue_ft.export.kinds import as_answer, as_input
from clue_ft.results.dev import dev_examples
from clue_ft.results.finished import FinishedRun
from clue_ft.results.folder import RunFolder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--timed", type=int, default=256, help="examples in each of three rounds (%(default)s)")
    arguments = parser.parse_args()
    run = FinishedRun(RunFolder.open(arguments.run))
    dev = dev_examples(run)
    inputs = [as_input(example) for example in sample(dev, arguments.timed)]

    with tempfile.TemporaryDirectory() as scratch:
        stock = clue_ft.load(arguments.run).export(Path(scratch, "stock"))
        small = clue_ft.load(arguments.run).export(Path(scratch, "int8"), "onnx", int8=True)
        script = Script(small)
        runners: dict[str, Runner] = {
            f"pipeline, fp32, batches of {size}": stock_pipeline(stock, Script(stock).settings, size)
            for size in (1, 32)
        }
        runners |= {
            "int8, one at a time": lambda texts: [script([text])[0] for text in texts],
            "int8, all at once": script,
        }
        seconds: dict[str, list[float]] = {name: [] for name in runners}
        for _ in range(3):  # in turn, so that a change in the machine's load meets all alike
            for name, runner in runners.items():
                started = time.perf_counter()
                runner(inputs)
                seconds[name].append(time.perf_counter() - started)
        sizes = [sum(file.stat().st_size for file in folder.iterdir()) / 1e6 for folder in (stock, small)]
        answers = [as_answer(output, "classification", run.answer_type) for output in script([*map(as_input, dev)])]

    print(
        tabulate(
            [(name, len(inputs) / median(own)) for name, own in seconds.items()], ("", "examples/s"), floatfmt=".1f"
        )
    )
    print(f"{sizes[1]:.0f} MB in int8, which is {sizes[1] / sizes[0]:.0%} of {sizes[0]:.0f} MB.")
    print(f"On {len(dev):,} of dev: {run.stored_metric[1](answers, dev):.2f} in int8, {run.score:.2f} for the run.")


if __name__ == "__main__":
    main()
