import pytest
import torch

from clue_ft.backbones import unpadded
from clue_ft.doctor import race, report, stand_in
from clue_ft.training.optimizer import Optimizer
from tests.checkpoints import SIZE
from tests.helpers import finish


@pytest.fixture(autouse=True)
def _tiny(monkeypatch):
    monkeypatch.setattr(stand_in, "SIZE", SIZE)
    monkeypatch.setattr(race, "STEPS", 4)
    monkeypatch.setattr(report, "has_precision", "fp32".__eq__)


def test_a_sound_machine_passes_and_the_report_names_no_path(cli, tmp_path):
    finished = cli("doctor")
    assert finished.status == 0, finished.out
    assert all(part in finished.out for part in (torch.__version__, "bit for bit", "tokens/s", "All 5 checks passed"))
    assert "/tmp" not in finished.out
    assert not list(tmp_path.glob("[!.]*"))


def test_each_kind_of_fault_is_reported_and_the_checks_go_on(cli, monkeypatch):
    def attend(query, *rest):
        return real(query, *rest) * (1 if len(rest[0]) < 20 else 2)  # right only on the start-up check's few tokens

    real = unpadded.attend
    monkeypatch.setattr(unpadded, "attend", attend)
    monkeypatch.setattr(Optimizer, "load_state_dict", lambda *_: None)
    monkeypatch.setattr(race, "stock_trainer", lambda *_: 1 / 0)
    finished = cli("doctor")
    assert finished.status == 1
    assert [line.split()[0] for line in finished.out.split("\n\n")[1].splitlines()] == ["FAILED", "ok", *["FAILED"] * 3]
    assert "ZeroDivisionError in test_doctor.py" in finished.out


def test_a_fast_path_that_falls_back_fails_its_check(monkeypatch, tmp_path):
    monkeypatch.setattr(unpadded, "attend", lambda query, key, value, *_: value)
    verdict = report._run(lambda: report.check_training(stand_in.StandIn(tmp_path)))
    assert not verdict.passed
    assert "Running with padding" in verdict.detail


@pytest.mark.slow
def test_this_machine_passes_at_full_size_with_all_its_instructions(start):
    assert "checks passed" in finish(start("clue_ft", "doctor", ONEDNN_MAX_CPU_ISA="DEFAULT"), timeout=900)
