import os
import shutil
import statistics
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

from clue_ft.config.schema import Config
from clue_ft.config.serialization import from_yaml, read_flat, to_yaml
from clue_ft.pipeline.configure import configure
from clue_ft.results.folder import find_runs
from clue_ft.results.naming import run_name
from clue_ft.utils.values import flatten
from tests.corpus import lines, write
from tests.helpers import ROOT


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["task=cmrcc"], "Did you mean cmrc?"),
        (["task=cmrc", "model=roberta_wwm"], "Did you mean roberta-wwm?"),
        (["task=cmrc", "model=hfl/rbt3"], "set model.path"),
        (["task=cmrc", "train.epoch=2"], "Did you mean train.epochs?"),
        (["task=cmrc", "lr=2e-5"], "Did you mean train.lr?"),
        (["task=cmrc", "head.window_stpe=2"], "Did you mean head.window_step?"),
        (["tsk=cmrc"], "Did you mean task?"),
        (["experiment=clue1"], "Did you mean clue11?"),
        (["-m", "task=cmrc,tnew"], "Did you mean tnews?"),
        (["sumbit", "outputs"], "Did you mean submit?"),
        (["score", "cmrc2018", "p.json"], "Did you mean cmrc?"),
        (["check", "a.zip", "--board", "clue11"], "Did you mean clue1.1?"),
        ([], "Name a task"),
        (["task=cmrc", "train.lr=fast"], "train.lr"),
        (["task=cmrc", "train.batch_size=0"], "train.batch_size=0 is out of range"),
        (["task=cmrc", "train.precision=half"], "Choose from: auto, bf16, fp16, fp32"),
        (["task=cmrc", "data.test_version=2"], "no cmrc test version '2'"),
        (["task=cmrc", "data.dir=my", "data"], "put the path in quotes"),
        (["task=cmrc", "data.train_file=absent.json"], "absent.json: No such file"),
        (["task=cmrc", "data.dir=nowhere"], "nowhere/cmrc2018_public.zip"),
        (["submit", "."], "no finished run"),
        (["task=cmrc", "tracker=wanb"], "Did you mean wandb?"),
        (["task=cmrc", "submit.select=ensembel"], "Did you mean ensemble?"),
        (["report", ".", "--output", "a.pdf"], "End its name with .html"),
    ],
)
def test_mistakes_get_a_short_message(refusal, words, message):
    assert message in refusal(*words)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("head=span", "head=span cannot do tnews"),
        ("train.precision=fp16", "needs a GPU"),
        ("model.num_layers=3", "has 2"),
        ("model.path=./absent", "is not a folder"),
        ("model.path=nobody/nothing", "set HF_ENDPOINT"),
    ],
)
def test_settings_that_cannot_work(refusal, tiny, setting, message):
    assert message in refusal("task=tnews", *tiny, setting)


def test_data_is_checked_before_the_model_is_looked_for(refusal, tiny, tmp_path):
    file = write(tmp_path / "test.json", '{"sentence": "我"}\n{"sentence": }')
    assert "test.json, line 2" in refusal("task=tnews", *tiny, f"data.test_file={file}", "model.path=./absent")


@pytest.mark.parametrize(
    "path", ["数据/é", "~/x", "my data", "a(1)", "[b]", "lr=1/x", "a (1, 2)", "it's", "007", "a\\b\\", "{x}"]
)
def test_paths_need_no_quoting(path):
    assert configure("task=cmrc", f"data.dir={path}").data.dir == str(Path(path).expanduser().absolute())


def test_a_saved_config_holds_text_as_text(tmp_path):
    config = configure("task=wsc", "output_dir=null!")
    config.data.dir = "数据/${oc.env:HOME}/\\${x/no"
    config.model.name = "a\nseed: 1"
    assert from_yaml(Config, write(tmp_path / "config.yaml", to_yaml(config))) == config
    assert read_flat(tmp_path / "config.yaml") == flatten(asdict(config))


def test_commas_sweep_unless_they_are_in_a_name(cli, tiny, data_dir, tmp_path):
    shutil.copytree(data_dir, tmp_path / "数据, 第1版")
    assert cli("-m", "task=tnews", *tiny, "data.dir=数据, 第1版", "seed=0,1", "output_dir=结果 (lr=1)").status == 0
    assert [run.result()["seed"] for run in find_runs([tmp_path / "结果 (lr=1)"])] == [0, 1]


def test_a_failed_job_leaves_the_others_to_run(refusal, tiny, tmp_path):
    assert "1 of 3 jobs failed" in refusal("task=tnews", *tiny, "train.precision=fp32,fp16,bf16")
    assert sorted(run.result()["precision"] for run in find_runs([tmp_path])) == ["bf16", "fp32"]


def test_three_seeds_give_three_scores_and_a_spread(cli, tiny, tmp_path):
    out = cli("-m", "task=tnews", *tiny, "seed=1,2,3").out
    scores = [run.result()["score"] for run in find_runs([tmp_path])]
    assert len(set(scores)) > 1
    assert f"{statistics.mean(scores):.2f} ± {statistics.stdev(scores):.2f} over 3 seeds" in out


def test_settings_for_one_task_of_a_sweep():
    rates = [configure(f"task={task}", "train.lr=1", "+per_task.csl.train.lr=2").train.lr for task in ("csl", "wsc")]
    assert rates == [2, 1]
    assert configure("task=csl", "per_task.csl.train.lr=2").train.lr == 2


def test_a_mistyped_task_in_per_task_draws_a_warning(cli, tiny):
    said = cli("task=ocnli", *tiny, "per_task.ocnil.seed=1", "per_task.cmnli.seed=1").err
    assert "per_task.ocnil does not apply to ocnli" in said
    assert "cmnli" not in said


@pytest.mark.parametrize("file", sorted(ROOT.glob("experiments/*.yaml")), ids=lambda file: file.stem)
def test_each_experiment_opens_with_its_command_and_sets_known_keys(file):
    assert file.read_text(encoding="utf-8").startswith(f"# python -m clue_ft experiment={file.stem}")
    assert configure(f"experiment={file.stem}", "task=ocnli").task.name == "ocnli"


def test_own_experiments(cli, tmp_path):
    write(tmp_path / "我的/experiment/mine.yaml", "# @package _global_\nseed: 7\n")
    assert "seed: 7" in cli("--config-dir", "我的", "task=cmrc", "experiment=mine", "--cfg").out


def test_a_runs_name_follows_what_affects_its_result(train, data_dir, tmp_path):
    run = train("tnews")
    written = run.result_file.stat().st_mtime_ns
    copy = shutil.copytree(data_dir, tmp_path / "copy")
    assert train("tnews", f"data.dir={copy}", "train.max_tokens=50", "train.save_every=1").path == run.path
    assert run.result_file.stat().st_mtime_ns == written
    with (copy / "tnews_public/train.json").open("a", encoding="utf-8") as file:
        file.write(lines([{"sentence": "我", "label": "100"}]))
    others = {train("tnews", setting).path for setting in (f"data.dir={copy}", "train.lr=1e-3", "seed=0")}
    assert len(others - {run.path}) == 3


def test_run_names_are_stable_across_releases():
    assert run_name(configure("task=cmrc", "seed=1"), {"train": "abc"}) == "cmrc-roberta-wwm-seed1-6962593f7e"


def test_audit(cli, checkpoint, tmp_path):
    def titles(*sentences):
        return lines({"sentence": text, "label": "100" if row else "101"} for row, text in enumerate(sentences))

    write(tmp_path / "tnews/train.json", titles("我他", "我他", "的" * 200, "龘龘"))
    write(tmp_path / "tnews/dev.json", titles("我他", "是"))
    write(tmp_path / "tnews/test.json", titles("是"))
    out = cli("data", "tnews", "--data-dir", ".", f"model.path={checkpoint('bert')}").out
    table = [" ".join(line.split()) for line in out.splitlines()]
    for row in (
        "examples 4 2 1",
        "duplicates 1 0 0",
        "also in train 1 0",
        "commonest label 100 (75.0%) 101 (50.0%)",
        "truncated at 128 tokens 25.0% 0.0% 0.0%",
        "unknown to bert 0.98% 0.00% 0.00%",
    ):
        assert row in table


def test_audit_finds_tnews_overlap_even_without_a_tokenizer(cli, shared):
    finished = cli("data", "tnews", "--data-dir", shared / "data", "model.path=./absent")
    assert "also in train 1,099" in " ".join(finished.out.split())
    assert "is the official test set" in finished.out


def test_a_default_run_needs_no_home_account_network_or_utf8_locale(tiny, tmp_path):
    program = """
import socket, sys
from clue_ft.cli import main
socket.socket.connect = socket.getaddrinfo = lambda *_, **__: sys.exit("used the network")
status = main(sys.argv[1:])
sys.exit(status or {"jieba", "optuna", "wandb", "clue_ft.sweeps"} & set(sys.modules) or 0)
"""
    environment = {"HOME": str(tmp_path), "PATH": os.environ["PATH"], "OMP_NUM_THREADS": "1"}
    environment |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", program, "task=cmrc", *tiny]
    finished = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert not find_runs([tmp_path])[0].dev_predictions.read_text(encoding="utf-8").isascii()
