"""Run folders as released versions wrote them. Never regenerate one: add a folder for each new format."""

import shutil
from pathlib import Path

import pytest

from clue_ft.run_folder import FORMAT


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_stored_run_still_opens(cli, tmp_path, data_dir, number):
    run = shutil.copytree(Path(__file__).parent / "stored_runs" / f"format{number}", tmp_path / "run")
    expected = (run / "ocnli_50k_predict.json").read_text(encoding="utf-8")
    assert cli("predict", run, "--input", data_dir / "ocnli_public/test.json").out == expected
    assert "ocnli_50k_predict.json: 7 answers" in cli("submit", run, "--unofficial").out
