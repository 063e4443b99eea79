"""What docs/scores.md rests on: the records of full runs, what is made from them, and the control for C3."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from benchmarks import passages, publish
from clue_ft.data.examples import ChoiceExample
from clue_ft.results.folder import RunFolder
from clue_ft.utils.errors import UserError
from tests.helpers import variant

TNEWS = RunFolder(publish.RECORDS / "tnews-bert-base-seed42")


def local_run(place, settings=(), **result):
    """The TNEWS run as it lay on somebody's disk."""
    splits = {name: split | {"source": f"/home/me/{split['source']}"} for name, split in TNEWS.result()["data"].items()}
    run = variant(TNEWS, place, **{"data": splits} | result)
    config = yaml.safe_load(run.config_file.read_text(encoding="utf-8"))
    config |= {"output_dir": "/home/me/runs", "seed": run.result()["seed"]}
    for key, value in {"data.dir": "/home/me/data", "submit.output": "/home/me/s.zip", **dict(settings)}.items():
        section, name = key.split(".")
        config[section][name] = value
    run.config_file.write_text(yaml.safe_dump(config), encoding="utf-8")
    return run


def test_the_table_and_the_reference_rows_follow_from_the_records():
    for file, text in publish.generated().items():
        assert file.read_text(encoding="utf-8") == text, "Run `python -m benchmarks.publish`."


def test_a_record_has_no_local_path_and_is_never_replaced():
    run = local_run("run")
    (run.path / "dev_predictions.json").write_text("text of the data")
    publish.record(run, "An abacus", Path("records"))
    kept = {file.name: file.read_text(encoding="utf-8") for file in Path("records", TNEWS.path.name).iterdir()}
    assert sorted(kept) == ["config.yaml", "metrics.jsonl", "result.json"]
    assert "/home/me" not in "".join(kept.values())
    assert json.loads(kept["result.json"]) == TNEWS.result() | {"machine": "An abacus"}
    with pytest.raises(UserError, match="does not replace the first"):
        publish.record(run, "An abacus", Path("records"))


def test_a_changed_recipe_shows_in_its_command_and_is_no_reference():
    shutil.copytree(TNEWS.path, "records/first")
    publish.record(local_run("seed", seed=1, score=50.6), "An abacus", Path("records"))
    publish.record(local_run("rate", {"train.lr": 1e-4}, score=99), "An abacus", Path("records"))
    made = publish.generated(Path("records"))
    assert "`clue-ft task=tnews model=bert-base train.lr=0.0001 seed=42` | **99.00** | 56.49 |" in made[publish.PAGE]
    (row,) = yaml.safe_load(made[publish.REFERENCE])["rows"]
    assert row["scores"] == {"tnews": 53.6}
    assert "the mean over seeds (tnews 2)" in row["source"]


@pytest.mark.parametrize(
    ("settings", "result", "cause"),
    [
        ({"model.num_layers": 4}, {}, "layers are cut"),
        ({"train.teacher": "/home/me/teacher"}, {}, "train.teacher is set"),
        ({}, {"plugins": {"loss": "abcdef"}}, "loss is set"),
        ({}, {"data": {"dev": {"unofficial": "limited to 100"}}}, "dev: limited to 100"),
    ],
)
def test_a_run_that_others_cannot_repeat_in_full_is_refused(settings, result, cause):
    with pytest.raises(UserError, match=cause):
        publish.record(local_run("run", settings, **result), "An abacus", Path("records"))
    assert not Path("records").exists()


def test_a_report_shows_the_reference_for_the_tasks_that_have_one(cli):
    variant(TNEWS, "mine/run", score=40)
    lines = [" ".join(line.split()) for line in cli("report", "mine").out.splitlines()]
    assert f"bert-base reference dev {TNEWS.result()['score']:.2f}" in lines
    variant(TNEWS, "other/run", task="fewclue/eprstmt")
    assert "reference" not in cli("report", "other").out


def test_no_question_keeps_its_passage_in_the_swap():
    texts = ["一", "二二", "一", "三三三", "四四"]
    examples = [ChoiceExample(row, text, "问", ("甲", "乙"), 0) for row, text in enumerate(texts)]
    assert [example.passage for example in passages.swapped(examples)] == ["二二", "四四", "二二", "四四", "三三三"]


def test_the_control_accounts_for_each_changed_answer(train, monkeypatch, capsys):
    run = train("c3", "head=onepass")
    monkeypatch.setattr("sys.argv", ["passages", str(run.path)])
    passages.main()
    *_, own, swapped, blank = capsys.readouterr().out.splitlines()
    assert float(own.split()[-1]) == pytest.approx(score := run.result()["score"], abs=0.05)
    for accuracy, lost, won, _ in (map(float, line.split()[-4:]) for line in (swapped, blank)):
        assert accuracy == pytest.approx(score + 100 * (won - lost) / run.result()["data"]["dev"]["examples"], abs=0.05)
