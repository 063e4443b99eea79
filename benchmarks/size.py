"""Time to the first update, and peak memory, on data of ChID's real size and on ten times TNEWS.

python -m benchmarks.size --data-dir DIR
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from tabulate import tabulate

from clue_ft.config.catalog import load_task
from clue_ft.data.io.text import read_text
from clue_ft.data.readers.clue import BLANK_TAG
from clue_ft.data.sources.locate import data_folder, find_file

CHID_BLANKS = 577_157


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data-dir")
    data = data_folder(parser.parse_args().data_dir)
    rows = []
    with tempfile.TemporaryDirectory() as name:
        file = Path(name) / "train.json"
        titles = read_text(find_file(load_task("tnews"), data, "train.json"))
        for times in (1, 3, 10):
            file.write_text(titles * times, encoding="utf-8")
            rows.append(("tnews", titles.count("\n") * times, *first_update("tnews", data, file)))
        rows.append(("chid", write_full_size_chid(data, file), *first_update("chid", data, file)))
    print(tabulate(rows, ("task", "examples", "seconds to the first update", "peak GiB"), floatfmt=".1f", intfmt=","))


def write_full_size_chid(data: Path, file: Path) -> int:
    """Repeats the training lines at hand, with fresh tags."""
    task = load_task("chid")
    lines = read_text(find_file(task, data, "train.json")).strip().split("\n")
    given = json.loads(read_text(find_file(task, data, "train_answer.json")))
    answers: dict[str, int] = {}
    with file.open("w", encoding="utf-8") as output:
        for line in itertools.takewhile(lambda _: len(answers) < CHID_BLANKS, itertools.cycle(lines)):
            for tag in BLANK_TAG.findall(line):
                fresh = f"#idiom{len(answers):07}#"  # one digit more, so that it is never mistaken for an old tag
                line, answers[fresh] = line.replace(tag, fresh), given[tag]
            output.write(line + "\n")
    file.with_name("train_answer.json").write_text(json.dumps(answers), encoding="utf-8")
    return len(answers)


def first_update(task: str, data: Path, file: Path) -> tuple[float, float]:
    """Runs the real command with full BERT-base, up to the moment when the loop starts its log and first update."""
    with tempfile.TemporaryDirectory() as output:
        settings = [
            f"task={task}",
            "model=bert-base",
            f"data.dir={data}",
            f"data.train_file={file}",
            f"output_dir={output}",
        ]
        started, peak = time.perf_counter(), 0
        with psutil.Popen([sys.executable, "-m", "clue_ft", *settings], stderr=subprocess.DEVNULL) as process:
            while not any(Path(output).glob("*/metrics.jsonl")):
                if process.poll() is not None:
                    sys.exit(f"This failed: clue-ft {' '.join(settings)}")
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.05)
            process.kill()
            return time.perf_counter() - started, peak / 2**30


if __name__ == "__main__":
    main()
