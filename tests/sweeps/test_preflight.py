"""A sweep that cannot finish does not begin, and one that meets another command waits for it."""

import threading
import time
from pathlib import Path

import pytest

from clue_ft.results.folder import find_folders
from clue_ft.results.status import read_statuses
from tests.corpus import write


@pytest.mark.parametrize(
    ("words", "named", "cause"),
    [
        ("task=tnews train.warmup=7,0.1", "train.warmup=7", "out of range"),
        ("task=tnews train.batch_size=8,0", "train.batch_size=0", "out of range"),
        ("task=tnews,cmrc head=classification", "task=cmrc", "cannot do cmrc"),
        ("task=tnews,csl per_task.csl.data.dev_file=gone.json", "task=csl", "gone.json"),
        ("task=tnews model.num_layers=1,99", "model.num_layers=99", "model.num_layers=99, but"),
        ("task=tnews train.tapt=0,1", "first stage tapt", "masked-LM head"),
        ("experiment=clue11-fast task=afqmc,chid", "task=chid", "masked-LM head"),
    ],
)
def test_a_job_that_cannot_run_stops_the_sweep_before_any_has_trained(refusal, tiny, words, named, cause):
    heading, fault = refusal(*tiny, *words.split()).splitlines()
    assert heading.startswith("No job was started")
    assert fault.partition(": ")[0].endswith(named)
    assert cause in fault
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("data.folds=100000", "between 2 and 100"),
        ("seed=range(1000000000)", "over 10,000 jobs"),
        ("seed=range(200) train.lr=range(1,10) data.folds=10", "over 10,000 jobs"),
    ],
)
@pytest.mark.parametrize("command", [[], ["plan"]])
def test_an_absurd_sweep_is_refused_at_once(refusal, tiny, command, words, message):
    assert message in refusal(*command, "task=tnews", *tiny, *words.split())


def test_a_job_waits_for_a_run_that_another_command_holds(cli, train, tiny):
    folder = train("tnews", "seed=1")
    folder.result_file.unlink()
    held = threading.Event()

    def other_command():
        with folder.locked():
            held.set()
            time.sleep(2.5)

    other = threading.Thread(target=other_command)
    other.start()
    held.wait()
    finished = cli("-m", "task=tnews", *tiny, "seed=1")
    other.join()
    assert (finished.status, finished.err.count("Waiting for another command")) == (0, 1)
    assert [status.state for status in read_statuses([Path("outputs")])] == ["finished"]


def test_a_failed_job_is_forgotten_once_it_has_run_alone(cli, tiny, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("clue_ft.pipeline.run.run", lambda *_: 1 / 0)
        assert cli("-m", "task=tnews", *tiny).status == 1
    assert cli("task=tnews", *tiny).status == 0
    assert len(read_statuses([Path("outputs")])) == len(find_folders([Path("outputs")])) == 1


def test_a_sweep_that_makes_no_zip_says_that_the_one_there_is_old(refusal, tiny):
    write(Path("outputs/submit.zip"), "old")
    assert "submit.zip is an earlier command's" in refusal("experiment=clue11", "task=afqmc", *tiny)
