"""`status` and `clean`."""

import io
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from clue_ft.results.folder import RunFolder, find_folders
from clue_ft.training.trainer import Trainer
from tests.corpus import write
from tests.helpers import RELEASED


@pytest.fixture
def unfinished(cli, tiny, monkeypatch):
    """Makes a run that ends in this way before its third update."""

    def call(ending, *words):
        update, before = Trainer.update, {folder.path for folder in find_folders([Path()])}
        with monkeypatch.context() as patch:
            patch.setattr(Trainer, "update", lambda self: (self.progress.step == 2 and ending(), update(self))[1])
            assert cli("-m", "task=tnews", *tiny, "train.max_steps=10", "train.save_every=1", *words).status
        return next(folder for folder in find_folders([Path()]) if folder.path not in before)

    return call


def terminate():
    os.kill(os.getpid(), signal.SIGTERM)


def contents(folder="."):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file() and file.name != ".lock"}


def test_status_tells_every_state_with_progress_and_cause(cli, train, unfinished, tiny):
    finished = train("tnews")
    stopped, failed = unfinished(terminate, "seed=1"), unfinished(lambda: 1 / 0, "seed=2")
    killed, running = (RunFolder(shutil.copytree(stopped.path, Path("outputs", name))) for name in ("gone", "live"))
    for folder in (killed, running):
        write(folder.status_file, '{"total": 10, "first_step": 0, "started": 0}')
    sweep = ["-m", "task=custom", *tiny, "data.train_file=own.csv"]
    assert cli(*sweep).status
    with running.locked():
        out = cli("status", "outputs").out

    def row(text):
        (found,) = (" ".join(line.split()) for line in out.splitlines() if text in line)
        return found

    assert row(finished.path.name).endswith(f"dev {finished.result()['score']:.2f}")
    assert row(stopped.path.name) == f"stopped {stopped.path} 3 of 10 (30%) by SIGTERM"
    assert row("ZeroDivision") == f"failed {failed.path} 2 of 10 (20%) ZeroDivisionError: division by zero"
    assert row("gone").endswith("3 of 10 (30%) killed, or its machine went down")
    assert row("live").startswith(f"running {running.path} 3 of 10 (30%) about")
    assert row("task=custom").startswith("failed")
    assert "1 finished, 1 running, 2 stopped, 2 failed." in out
    write(Path("own.csv"), "text,label\n" + "".join(f"我{row},{row % 2}\n" for row in range(10)))
    assert cli(*sweep).status == 0
    assert "task=custom" not in cli("status", "outputs").out


@pytest.mark.parametrize("answer", ["", "n\n", "\n"])
def test_clean_removes_nothing_without_a_yes(cli, train, monkeypatch, answer):
    run, before = train("tnews"), contents("outputs")
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    assert str(run.model.relative_to(Path.cwd())) in cli("clean", "outputs").out
    assert contents("outputs") == before


def test_clean_removes_only_the_weights_and_checkpoints_that_nothing_needs(cli, train, unfinished, monkeypatch):
    student = train("afqmc", "train.transfer=wsc", "per_task.wsc.train.max_steps=1")
    teacher, start = train("csl"), train("ocnli")
    train("csl", f"train.teacher={teacher.path}", "output_dir=elsewhere")
    train("csl", f"model.path={start.model}", "output_dir=far/away")
    stopped, running = (unfinished(terminate, f"seed={seed}") for seed in (1, 2))
    for name in ("config.yaml", "metrics.jsonl", "checkpoints/last.pt"):
        write(Path("outputs/another-program", name), "lr: 1")
    before = contents("outputs")
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    with running.locked():
        out = cli("clean", "outputs").out
    after = contents("outputs")
    assert {file.parent.resolve() for file in before.keys() - after.keys()} == {
        student.model,
        stopped.checkpoints.resolve(),
    }
    assert after.items() <= before.items()
    assert (out.count("needs it"), out.count("it is running")) == (3, 1)
    assert "nothing to remove" in cli("clean", *Path("outputs").glob("wsc-*"), "--yes").out


def test_clean_can_keep_the_best_or_remove_one_kind(cli, train, unfinished):
    runs = [train("afqmc", f"seed={seed}") for seed in range(2)]
    for run, score in zip(runs, ("1", "2"), strict=True):
        write(run.result_file, run.result_file.read_text("utf-8").replace('"score": ', f'"score": {score}00'))
    stopped = unfinished(terminate)
    assert cli("clean", "outputs", "--keep", "1", "--only", "weights", "--yes").status == 0
    assert [run.model.is_dir() for run in runs] == [False, True]
    assert stopped.checkpoints.is_dir()


def test_a_reader_that_has_seen_enough_causes_no_traceback():
    """As in `clue-ft status runs | head -1`."""
    command = [sys.executable, "-m", "clue_ft", "status", RELEASED / "finished"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)
