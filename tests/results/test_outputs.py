"""A command replaces its own earlier output, and no other file."""

import json
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.figure import Figure

import clue_ft
from tests.corpus import lines, write
from tests.helpers import variant
from tests.reports.test_report import STORED
from tests.trees import make_run, snapshot

ROWS = pd.DataFrame({"sentence1": ["我", "你"], "sentence2": ["他", "她"], "label": ["neutral", "entailment"]})


def users_files():
    Path("mine").mkdir()
    ROWS.to_csv("mine/train.csv", index=False)
    ROWS.to_csv("mine/train.tsv", index=False, sep="\t")
    ROWS.to_excel("mine/train.xlsx", index=False)
    ROWS.to_parquet("mine/train.parquet")
    ROWS.assign(prediction="neutral", corrected="entailment").to_csv("mine/checked.csv", index=False)
    with pd.ExcelWriter("mine/two sheets.xlsx") as book:
        for sheet in ("predictions", "notes"):
            ROWS.assign(prediction="neutral").to_excel(book, sheet_name=sheet, index=False)
    with zipfile.ZipFile("mine/data.zip", "w") as archive:
        archive.write("mine/train.csv")
    texts = {
        "train.json": lines([{"id": 0, "text": "我", "label": "a"}]),
        "labels.json": '{\n  "a": 0\n}\n',
        "README.md": "# Results\n\n| model | dev |\n|---|---|\n\nMean ± sd over (n) seeds.\n",
        "paper.tex": "\\documentclass{article}\n",
        "index.html": "<!doctype html>\n<title>clue_ft</title>",
        "models.txt": "model one\nmodel two\n",
        "damaged.xlsx": "PK",
        "notes.md": "to do\n",
        "seed.txt": "42",
    }
    for name, text in texts.items():
        write(Path("mine", name), text)
    Path("mine/gbk.csv").write_bytes("评论,标签\n好,1\n".encode("gbk"))
    return sorted(Path("mine").iterdir())


def test_no_command_replaces_a_file_that_no_run_knows(refusal):
    run = make_run("outputs/run")
    rows = write(Path("rows.csv"), "sentence1,sentence2\n我,他\n")
    files = users_files()
    before = snapshot()
    for file in files:
        commands = [["predict", "--input", rows], ["submit", "--unofficial"]]
        if file.suffix in (".csv", ".md", ".tex", ".html", ".txt"):
            commands.append(["report"])
        for command, *flags in commands:
            assert "not an earlier output" in refusal(command, run.path, *flags, "--output", file)
    assert snapshot() == before


def test_nor_a_file_whose_name_it_derives(refusal):
    run = variant(STORED, "study/run")
    write(Path("v1.manifest.json"), '{"mine": 1}')
    write(Path("figures/ocnli-training-loss-by-update.pdf"), "%PDF-1.5 drawn by hand")
    before = snapshot()
    assert "v1.manifest.json, which is not" in refusal("submit", run.path, "--unofficial", "--output", "v1.zip")
    assert "by-update.pdf, which is not" in refusal("report", run.path, "--figures", "figures")
    assert snapshot() == before


@pytest.mark.parametrize("change", [{"notes": "上传于周五"}, {"board": "mine"}, {"files": {}}])
def test_nor_a_manifest_that_was_edited(cli, refusal, change):
    command = ["submit", variant(STORED, "study/run").path, "--unofficial"]
    assert cli(*command).status == 0
    manifest = Path("submit.manifest.json")
    write(manifest, json.dumps(json.loads(manifest.read_bytes()) | change))
    before = snapshot()
    assert "submit.manifest.json, which is not" in refusal(*command)
    assert snapshot() == before


def test_a_report_or_a_zip_replaces_an_empty_file_and_then_itself(cli):
    variant(STORED, "study/base", variant="base")
    variant(STORED, "study/idea", 1e-5, variant="想法")
    for ending in ("md", "tex", "csv", "txt", "html"):
        output = write(Path(f"report.{ending}"), "")
        for table in ([], ["--configs"], ["--baseline", "base"], [])[: 2 if ending == "html" else None]:
            assert cli("report", "study", *table, "--output", output).status == 0
    for _ in range(2):
        assert cli("submit", "study", "--unofficial").status == 0
        for kind in ("pdf", "png"):
            assert cli("report", "study/base", "--figures", "figures", "--figure-format", kind).status == 0


@pytest.mark.parametrize("task", ["ocnli", "cmrc", "chid"])
def test_predictions_replace_themselves_in_every_format(cli, train, task):
    run = train(task, "train.epochs=0")
    dev = run.result()["data"]["dev"]["source"]
    commands = [["--output", "test.json"], ["--input", dev, "--probabilities", "--output", "rows.jsonl"]]
    if task == "ocnli":
        commands += [["--input", dev, "--output", f"table.{ending}"] for ending in ("csv", "tsv", "xlsx", "parquet")]
        commands += [["--input", "table.csv", "--top-k", 2, "--output", "again.csv"]]
    for flags in commands * 2:
        assert cli("predict", run.path, *flags).status == 0


def test_predictions_that_a_run_trained_on_stay_after_the_project_has_moved(refusal, checkpoint):
    rows = "".join(f"我{row},{'ab'[row % 2]}\n" for row in range(20))
    data = write(Path("project/data/pseudo.csv"), f"text,prediction\n{rows}").absolute()
    keys = {"data__train_file": data, "data__columns": {"label": "prediction"}, "output_dir": "project/outputs"}
    clue_ft.finetune("custom", checkpoint("bert"), train__epochs=0, **keys)
    shutil.move("project", "moved")
    new = write(Path("new.csv"), "text\n我\n")
    assert "overwrite data of" in refusal(
        "predict", "moved/outputs", "--input", new, "--output", "moved/data/pseudo.csv"
    )


def test_a_lone_seed_is_called_lucky_only_beside_seeds_of_the_same_dev_set(cli):
    splits = STORED.result()["data"]
    other_dev = splits | {"dev": splits["dev"] | {"fingerprint": "other", "examples": 5}}
    for study, data in (("same", splits), ("other", other_dev)):
        variant(STORED, f"{study}/lone")
        for seed in (1, 2):
            variant(STORED, f"{study}/{seed}", 1e-5, seed=seed, score=50.0, data=data)
        assert ("may be lucky" in cli("submit", study, "--unofficial").out) == (study == "same")


def test_a_users_file_of_an_outputs_shape_stays(refusal):
    run = make_run("outputs/run")
    rows = write(Path("rows.csv"), "sentence1,sentence2\n我,他\n")
    table = ROWS.assign(prediction="neutral")
    table.to_csv("mine.csv", index=False)
    table.to_excel("mine.xlsx", sheet_name="predictions", index=False)
    table.to_parquet("mine.parquet")
    write(Path("mine.jsonl"), lines([{"id": 0, "label": "neutral"}]))
    write(Path("mine.json"), '{\n "q1": "北京"\n}')
    with zipfile.ZipFile("by hand.zip", "w") as archive:
        archive.write("mine.jsonl", "ocnli_50k_predict.json")
    before = snapshot()
    for file in Path().glob("mine.*"):
        assert "not an earlier output" in refusal("predict", run.path, "--input", rows, "--output", file)
    assert "not an earlier output" in refusal("submit", run.path, "--unofficial", "--output", "by hand.zip")
    assert snapshot() == before


def test_an_output_that_the_user_has_changed_or_copied_stays(cli, refusal, train):
    run = train("ocnli", "train.epochs=0")
    rows = write(Path("rows.csv"), "sentence1,sentence2\n我,他\n")
    for name, flags in {"a.csv": ["--input", rows], "a.jsonl": ["--input", rows], "a.json": []}.items():
        command = ["predict", run.path, *flags, "--output"]
        assert cli(*command, name).status == 0
        assert "not an earlier output" in refusal(*command, shutil.copy(name, f"copy of {name}"))
        text = Path(name).read_text(encoding="utf-8")
        write(Path(name), text + text.splitlines(keepends=True)[-1])
        assert "not an earlier output" in refusal(*command, name)
    assert cli("submit", run.path, "--unofficial").status == 0
    with zipfile.ZipFile("submit.zip", "a") as archive:
        archive.write("a.json", "tnews11_predict.json")
    assert "not an earlier output" in refusal("submit", run.path, "--unofficial")


@pytest.mark.parametrize("limit", ["null", 2])
@pytest.mark.parametrize("flag", ["--data-dir", "--test-version"])
def test_a_run_keeps_its_predictions_for_the_users_test_file(cli, refusal, train, data_dir, flag, limit):
    file = write(Path("new.txt"), "我们\n学习\n车站\n")
    run = train("tnews", "train.epochs=0", f"data.test_file={file}", f"data.limit_test={limit}")
    command = ["predict", run.path, flag, data_dir if flag == "--data-dir" else "1.1"]
    before = snapshot(run.path)
    assert "--output" in refusal(*command)
    assert cli(*command, "--output", "official.json").status == 0
    assert snapshot(run.path) == before
    (own,) = run.path.glob("*_predict.json")
    own.rename("own.json")
    assert cli(*command).status == 0
    assert own.read_bytes() == Path("official.json").read_bytes()
    assert "--output" in refusal("predict", run.path)


def test_a_run_keeps_predictions_that_the_user_has_corrected(cli, refusal, train):
    run = train("ocnli", "train.epochs=0")
    run.provenance_file.unlink()
    assert cli("predict", run.path).status == 0
    write(run.path / "ocnli_50k_predict.json", lines([{"id": 0, "label": "neutral"}]))
    before = snapshot(run.path)
    assert "--output" in refusal("predict", run.path)
    assert snapshot(run.path) == before


def test_an_edited_report_and_the_users_own_plot_stay(cli, refusal):
    run = variant(STORED, "study/run")
    for ending in ("md", "tex", "csv", "txt", "html"):
        file = Path(f"report.{ending}")
        assert cli("report", run.path, "--output", file).status == 0
        write(file, file.read_text(encoding="utf-8") + "My notes.\n")
        assert "not an earlier output" in refusal("report", run.path, "--output", file)
    Figure().savefig("ocnli-training-loss-by-update.pdf")
    assert "not an earlier output" in refusal("report", run.path, "--figures", ".")
