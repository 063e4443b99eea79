"""A whole command from start to exit: load, train an epoch of OCNLI, score dev, predict test and save the model.

python -m benchmarks.whole --data-dir DIR
python -m benchmarks.whole --data-dir DIR --other CHECKOUT    # also another version of clue_ft
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from tabulate import tabulate

from clue_ft.backbones.checkpoint import locate
from clue_ft.data.splits import load_split
from clue_ft.pipeline.configure import configure
from clue_ft.training.precision import resolve_precision

_ROOT = Path(__file__).parents[1]
_TURN_SECONDS = 4


@dataclass
class Contender:
    """The commands take turns, suspended in between, so a machine that drifts slows all alike."""

    name: str
    command: list[str]
    folder: Path
    seconds: float = 0.0
    peak: int = 0
    process: psutil.Popen | None = None

    def take_turn(self, log: Path) -> bool:
        """Returns whether it needs another."""
        started = time.perf_counter()
        if self.process is None:
            with log.open("wb") as file:
                self.process = psutil.Popen(self.command, cwd=self.folder, stdout=file, stderr=subprocess.STDOUT)
        self.process.resume()
        while self.process.poll() is None and time.perf_counter() < started + _TURN_SECONDS:
            with suppress(psutil.NoSuchProcess):
                self.peak = max(self.peak, self.process.memory_info().rss)
            time.sleep(0.1)
        self.seconds += time.perf_counter() - started
        if self.process.returncode is None:
            self.process.suspend()
        elif self.process.returncode:
            sys.exit(f"{self.name} failed:\n{log.read_text(encoding='utf-8')}")
        return self.process.returncode is None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--examples", type=int, default=640, help="of train; dev and test have half (%(default)s)")
    parser.add_argument("--other", type=Path, metavar="CHECKOUT")
    arguments = parser.parse_args()
    sizes = {"train": arguments.examples, "dev": arguments.examples // 2, "test": arguments.examples // 2}
    words = ["task=ocnli", "model=bert-base", "train.epochs=1", f"data.dir={arguments.data_dir.absolute()}"]
    words += [f"data.limit_{name}={size}" for name, size in sizes.items()]
    config = configure(*words)
    with tempfile.TemporaryDirectory() as scratch:
        for name in sizes:
            split = load_split(config.task, config.data, name)
            assert split is not None
            rows = [{"texts": example.texts, "label": example.gold} for example in split.examples]
            Path(scratch, f"{name}.json").write_text(json.dumps(rows), encoding="utf-8")
        ours, peer = [sys.executable, "-m", "clue_ft", *words], [sys.executable, "-m", "benchmarks.plain_trainer"]
        contenders = [
            Contender("clue_ft", [*ours, f"output_dir={scratch}/ours"], _ROOT),
            Contender("Trainer", [*peer, str(locate(config.model)), scratch, resolve_precision("auto")], _ROOT),
        ]
        if arguments.other:
            contenders.append(Contender("the other version", [*ours, f"output_dir={scratch}/other"], arguments.other))
        running = contenders
        try:
            while running:
                running = [each for each in running if each.take_turn(Path(scratch, f"{each.name}.log"))]
        finally:
            for each in running:
                if each.process and each.process.poll() is None:
                    each.process.kill()
    table = [
        (c.name, round(c.seconds), f"{c.peak / 2**30:.2f}", f"{c.seconds / contenders[0].seconds:.2f}x")
        for c in contenders
    ]
    print(tabulate(table, ("", "seconds", "peak GiB of the host", "clue_ft over it")))


if __name__ == "__main__":
    main()
