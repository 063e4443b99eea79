import re

import pytest

from clue_ft.training.predictor import Evaluator
from clue_ft.training.trainer import Trainer
from clue_ft.utils import progress


def test_a_redirected_log_has_plain_lines(cli, tiny, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    log = cli("task=tnews", *tiny).err
    assert "train: 100%, 3 of 3" in log
    assert not set(log) & set("\r\x1b|")


def test_an_evaluation_does_not_throw_off_the_time_left(cli, tiny, monkeypatch):
    def takes(owner, name, minutes):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda self: spent.append(60 * minutes) or original(self))

    spent = []
    monkeypatch.setattr("tqdm.std.time", lambda: sum(spent))
    takes(Trainer, "update", 1)
    takes(Evaluator, "evaluate", 5)
    log = cli("task=tnews", *tiny, "train.epochs=10", "train.eval_every=10").err
    minutes = int(re.search(r"train: .*, 11 of 30, (\d+):\d+ left", log)[1])
    assert minutes == pytest.approx(19 * 1 + 2 * 5, rel=0.1)


def test_a_terminal_has_a_bar(capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    with progress.progress_bar("train", total=2) as bar:
        bar.update(2)
    assert "\rtrain: 100%|" in capsys.readouterr().err
